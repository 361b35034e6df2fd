"""The CPU time of each Python interface, on a normal posterior of 3 parameters to an ESS of 1,000, and on one of 30 to
an ESS of 10,000. The likelihood costs next to nothing. It needs mcmc_mpi installed, and the tests' packages:

python tests/bench/bench_python_interfaces.py
"""

import logging
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import arviz  # noqa: F401 - so that no timing includes an import
import bilby
import cobaya
import getdist
import numpy as np
from cobaya.likelihood import Likelihood
from scipy import stats

import mcmc_mpi

SIZES = [(3, 1000), (30, 10_000)]
PYTHON_PLUGIN = "def loglike(theta):\n    return -0.5 * (theta @ theta)\n"
C_PLUGIN = """double mcmc_loglike(void *state, const double *theta, double *derived) {
    double sum = 0;
    for (int i = 0; i < DIM; i++) sum += theta[i] * theta[i];
    return -0.5 * sum;
}"""


def processor_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(name, action, calls=None):
    began = processor_seconds()
    result = action()
    seconds = processor_seconds() - began
    print(f"  {name:32}{seconds:7.3f} s" + (f"{calls(result):9} calls" if calls else ""), flush=True)
    return result


def loglike(theta):
    return -0.5 * (theta @ theta)


class ForCobaya(Likelihood):
    def logp(self, _derived=None, **point):
        return loglike(np.fromiter(point.values(), float))


class ForBilby(bilby.Likelihood):
    def log_likelihood(self, parameters):
        return loglike(np.fromiter(parameters.values(), float))


def time_sampling(names, ess):
    def sample(name, *model, **options):
        options |= {"ess": ess, "seed": 1, "progress": False, "output": "run.h5", "overwrite": True}
        return timed(name, partial(mcmc_mpi.sample, *model, **options), lambda run: run.calls)

    params = "".join(f"{name} = uniform(-10, 10)\n" for name in names)
    Path("like.c").write_text(C_PLUGIN.replace("DIM", str(len(names))))
    Path("like.py").write_text(PYTHON_PLUGIN)
    for file in "like.c", "like.py":
        Path("fit.ini").write_text(f"[params]\n{params}[plugin]\nfile = {file}\n")
        sample(f"the plugin {file}", config="fit.ini")
    sample("a prior transform", loglike, prior_transform=lambda cube: 20 * cube - 10, names=names)
    sample("priors that only SciPy has", loglike, dict.fromkeys(names, stats.gennorm(2, scale=5)))
    return sample("sample", loglike, dict.fromkeys(names, "uniform(-10, 10)"))


def time_results(run):
    timed("open, and read the draws", lambda: dict(mcmc_mpi.open(run).draws))
    for action in run.summary, run.diagnose, run._repr_html_, run.to_arviz, run.to_getdist, run.maximize:
        timed(action.__name__, action)
    timed("a corner plot", partial(run.plot, output="corner.png"))


def time_frameworks(names, ess):
    info = {
        "likelihood": {"normal": {"external": ForCobaya, "input_params": names}},
        "params": {name: {"prior": [-10, 10]} for name in names},
        "sampler": {"mcmc_mpi.CobayaSampler": {"seed": 1, "ess": ess}},
        "output": "chains/fit",
    }
    _, sampler = timed(
        "cobaya.run", partial(cobaya.run, info, force=True, debug=logging.ERROR), lambda done: done[1].result.calls
    )
    timed("its products", sampler.products)
    priors = {name: bilby.core.prior.Uniform(-10, 10, name) for name in names}
    options = {"sampler": "mcmc_mpi", "seed": 1, "ess": ess, "progress": False, "label": f"fit{ess}"}
    run_bilby = partial(bilby.run_sampler, ForBilby(), priors, **options)
    timed("bilby.run_sampler", run_bilby, lambda result: result.num_likelihood_evaluations)


def main():
    bilby.core.utils.setup_logger(log_level="ERROR")
    getdist.chains.print_load_details = False
    print("A new interpreter")
    for script in (
        "import numpy",
        "import mcmc_mpi",
        "import mcmc_mpi; mcmc_mpi.sample(lambda a: -a * a, {'a': 'normal(0, 1)'}, progress=False).draws['a']",
    ):
        timed(script[:31], partial(subprocess.run, [sys.executable, "-c", script], check=True))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for dim, ess in SIZES:
            print(f"{dim} parameters, ESS {ess}")
            names = [f"p{i}" for i in range(dim)]
            time_results(time_sampling(names, ess))
            time_frameworks(names, ess)


if __name__ == "__main__":
    main()
