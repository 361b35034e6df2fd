"""pip gives a package and a program that outlive the checkout. Each route compiles everything."""

import os
import re
import shutil
import subprocess
import venv

import pytest


@pytest.mark.skipif(not os.environ.get("MCMC_LONG"), reason="set MCMC_LONG=1 to install into fresh environments")
@pytest.mark.parametrize("route", ["git", "wheel"])
def test_a_fresh_environment(mcmc, route):
    environment = {key: value for key, value in mcmc.environment.items() if key not in ("PYTHONPATH", "MCMC_BUILD")}

    def call(*command):
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    call("git", "clone", mcmc.root, checkout := mcmc.folder / "checkout")
    example = re.search(r"```python\n(.*?)```", (checkout / "README.md").read_text(), re.DOTALL)[1]
    venv.create("fresh", with_pip=True)
    if route == "git":
        call("fresh/bin/pip", "install", f"git+{checkout.as_uri()}")
    else:
        call("fresh/bin/pip", "wheel", "--no-deps", checkout)
    shutil.rmtree(checkout)
    if route == "wheel":
        call("fresh/bin/pip", "install", *mcmc.folder.glob("mcmc_mpi-*-py3-none-*.whl"))

    assert "R-hat" in call("fresh/bin/python", "-c", example)
    assert "R-hat" in call("fresh/bin/python", "-c", example.replace("priors=", "ranks=2, priors="))
    mcmc.write("fit.ini", "[params]\na = normal(0, 1)\n[likelihood]\nlog_density = -a^2")
    assert "Converged" in call("mpirun", "-n", "2", "fresh/bin/mcmc-mpi", "fit.ini")
    version = call("fresh/bin/python", "-c", "import mcmc_mpi; print(mcmc_mpi.__version__)")
    assert call("fresh/bin/mcmc-mpi", "--version") == f"mcmc-mpi {version}"
    assert list(mcmc.folder.glob("fresh/lib/*/site-packages/mcmc_mpi/py.typed"))
