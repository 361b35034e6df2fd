"""Runs each sampler at its defaults, on stanli's gradients."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import stanli

CHAINS, DRAWS = 4, 1000  # Stan's defaults


class Result(NamedTuple):
    draws: dict  # of each variable: (chain, draw, ...)
    seconds: float  # of CPU
    gradients: float | None = None  # warm-up included
    converged: bool | None = None  # by the sampler's own account, if it gives one
    divergences: int = 0


class FailedError(Exception):
    pass


def data_of(program):
    path = program.with_suffix(".json")
    return path.read_text() if path.exists() else "{}"


def ours(program, seed, options):
    """Timed as a whole command, from starting MPI to the finished file."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "run.h5"
        settings = [f"run.seed={seed}", f"stan.python={sys.executable}", *options.set]
        command = [options.program, program, "-q", "-o", output, *(f"--set={setting}" for setting in settings)]
        command += ["--data", program.with_suffix(".json")] if program.with_suffix(".json").exists() else []
        done = subprocess.run(command, capture_output=True, text=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode == -signal.SIGXCPU:
            raise TimeoutError
        if done.returncode not in (0, 3):
            raise FailedError(done.stderr.strip() or f"exit {done.returncode}")
        with h5py.File(output) as run:
            record = json.loads(run["run/record"][()])
            draws = {name: values[...] for name, values in run["posterior"].items() if values.ndim >= 2}
    seconds = usage.ru_utime + usage.ru_stime
    return Result(draws, seconds, record["calls"], done.returncode == 0, sum(record["divergences"]))


# The peers are timed from reading the program to draws in memory, without starting Python or importing anything.


def stan(program, seed, _):
    """Stan's own NUTS and warm-up, which stanli includes."""
    started = time.process_time()
    model = stanli.Model(stan_file=program, data=data_of(program))
    fit = model.sample(chains=CHAINS, seed=seed, save_warmup=True, parallel_chains=1, refresh=0)
    seconds = time.process_time() - started
    draws = {name: fit.draws(name)[:, -DRAWS:] for name in fit.variables}
    divergences = fit["divergent__"].reshape(CHAINS, -1)[:, -DRAWS:].sum()
    return Result(draws, seconds, fit["n_leapfrog__"].sum(), divergences=int(divergences))


def nutpie(program, seed, _):
    import nutpie as peer
    from nutpie.compile_stan import CompiledStanModel

    started = time.process_time()
    mir = stanli.stan_to_mir(program.read_text(), include_paths=program.parent)
    data = json.loads(data_of(program)) | {"__stanli": {"build_id": stanli.build_id(), "mir": mir, "name": "model"}}
    library = peer._lib.StanLibrary(Path(stanli.__file__).parent / "_bin/libstanli.so")
    model = peer._lib.StanModel(library, {}, {}, {}, seed, json.dumps(data), None)
    compiled = CompiledStanModel(dims={}, _coords={}, code="", data=None, library=library, model=model)
    trace = peer.sample(compiled, chains=CHAINS, cores=1, seed=seed, progress_bar=False)
    seconds = time.process_time() - started
    gradients = float(trace.sample_stats["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum())
    draws = {name: values.to_numpy() for name, values in trace.posterior.items()}
    return Result(draws, seconds, gradients, divergences=int(trace.sample_stats["diverging"].sum()))


def walnutpie(program, seed, _):
    """With as many draws as the others, since its own rule may stop at an ESS of a few dozen."""
    import bridgestan  # noqa: F401
    import walnutpie as peer

    started = time.process_time()
    model = stanli.bridgestan_model(stan_file=program, data=data_of(program))
    chains = peer.walnuts_stan(model, num_chains=CHAINS, seed=seed, min_sampling_iter=DRAWS)
    seconds = time.process_time() - started
    return Result({name: np.array([chain[name] for chain in chains]) for name in chains[0].parameters}, seconds)


SAMPLERS = {sampler.__name__: sampler for sampler in (ours, stan, nutpie, walnutpie)}


def in_child(work, limit):
    """What `work` returns, through JSON, in a process that may use `limit` CPU seconds."""
    with tempfile.TemporaryFile("w+") as answer:
        child = os.fork()
        if not child:
            resource.setrlimit(resource.RLIMIT_CPU, (limit, resource.RLIM_INFINITY))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            try:
                found = work()
            except TimeoutError:
                found = {"state": "unfinished"}
            except Exception as error:
                found = {"state": "failed", "message": str(error)[-500:]}
            json.dump(found, answer)
            answer.flush()
            os._exit(0)
        _, status = os.waitpid(child, 0)
        answer.seek(0)
        if status:
            return {"state": "unfinished" if os.WTERMSIG(status) == signal.SIGXCPU else "failed"}
        return json.load(answer)
