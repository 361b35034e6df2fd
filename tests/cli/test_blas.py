"""The draws do not depend on which BLAS GSL loaded."""

import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy


def preloadable_openblas(mcmc):
    """SciPy's wheel has a threaded OpenBLAS with prefixed names. Each wrapper compiles to a jump, arguments intact."""
    libraries = list((Path(scipy.__file__).parent.parent / "scipy.libs").glob("libscipy_openblas*"))
    if not libraries:
        pytest.skip("this SciPy brings no OpenBLAS")
    symbols = subprocess.run(["nm", "-D", libraries[0]], capture_output=True, text=True, check=True).stdout
    names = re.findall(r" T scipy_(cblas_d\w+)", symbols)
    assert "cblas_dsymv" in names
    mcmc.write("blas.c", "".join(f"void scipy_{n}(void); void {n}(void) {{ scipy_{n}(); }}\n" for n in names))
    command = ["cc", "-O2", "-fPIC", "-shared", "blas.c", libraries[0], f"-Wl,-rpath,{libraries[0].parent}"]
    subprocess.run([*command, "-o", "blas.so"], cwd=mcmc.folder, check=True)
    return mcmc.folder / "blas.so"


def test_a_threaded_blas_leaves_the_draws_alone(mcmc):
    if "libasan" in subprocess.run(["ldd", mcmc.program], capture_output=True, text=True).stdout:
        pytest.skip("AddressSanitizer must be loaded first")
    mcmc.write(
        "fit.ini",
        """
        [run]
        seed = 1
        [params]
        b[30] = normal(0, 1)
        [likelihood]
        log_density = -50 * (sum(b) - 1)^2
        """,
    )
    mcmc.run("fit.ini", "-o", "plain.h5")
    mcmc.environment |= {"LD_PRELOAD": str(preloadable_openblas(mcmc)), "OPENBLAS_NUM_THREADS": "2"}
    mcmc.run("fit.ini", "-o", "threaded.h5")
    with h5py.File(mcmc.folder / "plain.h5") as plain, h5py.File(mcmc.folder / "threaded.h5") as threaded:
        np.testing.assert_array_equal(plain["posterior/b"], threaded["posterior/b"])


def test_the_program_calls_nothing_of_gsl_that_reaches_a_blas(mcmc):
    symbols = subprocess.run(["nm", "-Du", mcmc.program], capture_output=True, text=True, check=True).stdout
    assert "gsl_" in symbols
    assert not re.findall(r"\b(?:cblas|gsl_(?:blas|linalg|eigen|multi\w+))_\w+", symbols)
