"""What a call through mcmc_mpi.sample costs beyond the function itself: the CPU time of a run of fixed length, less
that of the same run with an empty function in C, and less the function's own.

PYTHONPATH=src/python python tests/bench/bench_python.py
"""

import os
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import mcmc_mpi

CALLS = 200_000
REPEATS = 5


def seconds_for_a_call(chains, **model):
    began = time.process_time()
    options = {"method": "metropolis", "chains": chains, "min_draws": CALLS // chains, "ess": 0, "rhat": 10, "seed": 1}
    run = mcmc_mpi.sample(**model, **options, output="run.h5", overwrite=True, progress=False)
    return (time.process_time() - began) / run.calls


def compare(name, dim, chains, function, arguments, **options):
    priors = {"abcd"[i] if dim == 4 else f"p{i}": "normal(0, 1)" for i in range(dim)}
    lines = "".join(f"{key} = {prior}\n" for key, prior in priors.items())
    derived = "".join(f"derived = {key}\n" for key in options.get("derived", []))
    Path("fit.ini").write_text(f"[params]\n{lines}[plugin]\nfile = like.c\n{derived}")
    extra = []
    for _ in range(1 + REPEATS):
        in_c = seconds_for_a_call(chains, config="fit.ini")
        extra.append(seconds_for_a_call(chains, loglike=function, priors=priors, **options) - in_c)
    own = min(timeit.repeat("f(*a)", globals={"f": function, "a": arguments}, number=CALLS)) / CALLS
    own /= chains if options.get("vectorize") else 1
    print(f"{name}, {dim} parameters, {chains} chains: {1e6 * (statistics.median(extra[1:]) - own):.2f} microseconds")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("like.c").write_text("double mcmc_loglike(void *s, const double *t, double *d) { return 0; }\n")
        for chains in (8, 1):
            compare("by name", 4, chains, lambda a, b, c, d: 0.0, [0.0] * 4)
            compare("as theta", 4, chains, lambda theta: 0.0, [np.zeros(4)])
        compare("as theta", 30, 8, lambda theta: 0.0, [np.zeros(30)])
        compare("with a blob", 4, 8, lambda theta: (0.0, 1.0), [np.zeros(4)], derived=["one"])
        compare("vectorised", 4, 8, lambda theta: np.zeros(len(theta)), [np.zeros((8, 4))], vectorize=True)


if __name__ == "__main__":
    main()
