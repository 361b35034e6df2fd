"""The bilby sampler, found through the entry point that pyproject.toml declares."""

import json
import math
import re

import pytest
from scipy import special

SCRIPT = """
    import json, sys
    import bilby, numpy as np
    from bilby.core import prior

    class Likelihood(bilby.Likelihood):
        def noise_log_likelihood(self):
            return -3.0

        def log_likelihood(self, parameters):
            a, b, phase, fixed = (parameters[name] for name in ("a", "b", "phase", "fixed"))
            assert a > b
            return 8 * np.cos(phase) + np.log(a) - fixed

    priors = prior.PriorDict(conversion_function=lambda point: {**point, "gap": point["a"] - point["b"]})
    priors.update(a=prior.Uniform(0, 1), b=prior.Uniform(0, 1), fixed=2.0, gap=prior.Constraint(0, 1))
    priors["phase"] = prior.Uniform(0, 2 * np.pi, boundary="periodic", latex_label=r"$\\phi$ [rad]")
    result = bilby.run_sampler(Likelihood(), priors, sampler="mcmc_mpi", seed=1, npool=2)
    found = bilby.read_in_result(outdir="outdir", label="label")
    figures = found.log_evidence, found.log_evidence_err, found.log_bayes_factor, found.posterior.to_dict("list")
    print(json.dumps(figures))
"""


@pytest.fixture(autouse=True)
def entry_point(mcmc):
    entry = re.search(r'"bilby.samplers"\]\n(.*)', (mcmc.root / "pyproject.toml").read_text())[1].replace('"', "")
    mcmc.write("mcmc_mpi-0.dist-info/METADATA", "Name: mcmc-mpi\nVersion: 0")
    mcmc.write("mcmc_mpi-0.dist-info/entry_points.txt", f"[bilby.samplers]\n{entry}")


def test_constraints_periods_and_the_evidence(mcmc, python):
    value, error, bayes_factor, posterior = json.loads(python(mcmc.write("fit.py", SCRIPT)).stdout)
    # With the constraint, a has the prior 2a and the posterior 3a^2.
    assert value == pytest.approx(math.log(special.i0(8) * 2 / 3) - 2, abs=4 * error) and error < 0.05
    assert bayes_factor == pytest.approx(value + 3)
    count = len(posterior["a"])
    assert sum(posterior["a"]) / count == pytest.approx(0.75, abs=4 * math.sqrt(3 / 80 / 1000))
    assert sum(phase > math.pi for phase in posterior["phase"]) / count == pytest.approx(0.5, abs=4 * 0.5 / 1000**0.5)
    a, phase = posterior["a"][0], posterior["phase"][0]
    assert posterior["log_likelihood"][0] == pytest.approx(8 * math.cos(phase) + math.log(a) - 2 + 3)
    assert mcmc.json("status", "outdir/mcmc_mpi_label/run.h5")["ranks"] == 2


def test_a_saved_result_hides_neither_a_longer_run_nor_an_edit(python):
    script = """if True:
        import bilby, mcmc_mpi, pytest
        bilby.core.sampler.env_package_list = lambda **_: None  # it takes seconds
        def run(centre, **options):
            class Likelihood(bilby.Likelihood):
                def log_likelihood(self, parameters):
                    return -50 * (parameters["a"] - centre) ** 2
            priors = {"a": bilby.core.prior.Uniform(-1, 1)}
            return bilby.run_sampler(Likelihood(), priors, sampler="mcmc_mpi", seed=1, **options)
        assert not run(0, max_draws=20).meta_data["mcmc_mpi"]["converged"]
        assert run(0).meta_data["mcmc_mpi"]["converged"]
        with pytest.raises(mcmc_mpi.BadInput, match="another label and add warm_start=.* resume=False discards"):
            run(0.5)
        assert "warm_start" in run(0.5, label="new", warm_start="outdir/mcmc_mpi_label/run.h5").sampler_kwargs
        assert run(0.5, resume=False).posterior["a"].mean() > 0.4
    """
    python("-c", script)


def test_each_member_of_a_joint_prior_gets_its_own_value(python):
    script = """if True:
        import bilby, mcmc_mpi, pytest
        from bilby.core import prior
        bilby.core.sampler.env_package_list = lambda **_: None
        class Likelihood(bilby.Likelihood):
            def log_likelihood(self, parameters):
                return -parameters["theta"] ** 2 / 2
        def run(kind, order, **options):
            joint = prior.MultivariateGaussianDist(["u", "v"], mus=[10, 20], covs=[[[1, 0.5], [0.5, 1]]], **options)
            priors = {name: prior.MultivariateGaussian(joint, name) for name in "uv"} | {"theta": prior.Uniform(-9, 9)}
            priors = kind({name: priors[name] for name in order})
            return bilby.run_sampler(Likelihood(), priors, sampler="mcmc_mpi", seed=1, resume=False, save=False)
        for kind in prior.PriorDict, prior.ConditionalPriorDict:
            means = run(kind, ["u", "theta", "v"]).posterior[["u", "theta", "v"]].mean()
            assert list(means) == pytest.approx([10, 0, 20], abs=4 / 1000**0.5)
            with pytest.raises(mcmc_mpi.BadInput, match="list u, v in this order"):
                run(kind, ["v", "u", "theta"])
        u = run(prior.PriorDict, ["u", "v", "theta"], bounds=[(10, 30), (0, 40)]).posterior["u"]
        assert u.min() >= 10 and u.mean() == pytest.approx(10.798, abs=4 * 0.603 / 1000**0.5)  # a half-normal
    """
    python("-c", script)
