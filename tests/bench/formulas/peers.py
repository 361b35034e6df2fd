"""Times the peers on one case: four chains, as two cores would run them. Compilation is never timed.

A peer is charged the lesser of its wall time and its processor time, so other load never counts against it.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import arviz
import jax
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pymc_models
from numpyro.infer.hmc import hmc
from pymc.sampling.jax import get_jaxified_logp
from simulate import read_case

CHAINS, CORES, DRAWS, WARMUP = 4, 2, 1000, 1000
LARGEST_DENSE = 120  # parameters; past this, a dense metric never won

# A diagonal metric takes minutes on these, and hundreds of gradients for each effective draw.
RIDGES = {"diamonds", "kilpisjarvi"}

jax.config.update("jax_enable_x64", True)


@dataclass
class Timing:
    name: str
    warmup_seconds: float
    sampling_seconds: float
    draws: Any  # chain, draw, parameter

    def seconds_to(self, ess: float) -> float:
        """The warm-up, plus sampling scaled to this bulk ESS in the worst parameter."""
        lowest = min(arviz.ess(self.draws[:, :, i]) for i in range(self.draws.shape[2]))
        return float(self.warmup_seconds + self.sampling_seconds * ess / lowest)


class Stopwatch:
    def __init__(self) -> None:
        self.wall, self.processor = time.perf_counter(), self.processor_seconds()

    @staticmethod
    def processor_seconds() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def read(self, cores: int = 1) -> float:
        return min(time.perf_counter() - self.wall, (self.processor_seconds() - self.processor) / cores)


def dense_choices(case: Path, dim: int) -> list[bool]:
    return [True] if case.name in RIDGES else [False, True] if dim <= LARGEST_DENSE else [False]


def build_stan(case: Path, folder: Path) -> tuple[Path, float]:
    """Returns the program, and the seconds that it took to compile."""
    environment, program = Path(os.environ["STAN_ENV"]), folder / case.name
    record = program.with_suffix(".seconds")
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(case / "model.stan", program.with_suffix(".stan"))
        flags = ["STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true", "CXXFLAGS_OPTIM=-march=native"]
        make = ["make", "-C", str(environment / "bin/cmdstan"), *flags, str(program)]
        watch = Stopwatch()
        subprocess.run(["micromamba", "run", "-p", str(environment), *make], check=True, capture_output=True)
        record.write_text(str(watch.read()))
    return program, float(record.read_text())


def run_cmdstan(case: Path, program: Path, dim: int) -> Iterator[Timing]:
    data = {name: values.tolist() for name, values in read_case(case).items()}
    inputs, output = program.with_suffix(".json"), program.with_suffix(".csv")
    inputs.write_text(json.dumps(data | {"N": len(pd.read_csv(case / "data.csv"))}))
    for dense in dense_choices(case, dim):
        metric = "dense_e" if dense else "diag_e"
        seconds, chains = np.zeros(2), []
        for chain in range(CHAINS):
            words = f"sample num_samples={DRAWS} algorithm=hmc metric={metric} id={chain + 1} random seed=1".split()
            files = ["data", f"file={inputs}", "output", f"file={output}"]
            watch = Stopwatch()
            done = subprocess.run([str(program), *words, *files], check=True, capture_output=True, text=True)
            own_clock = np.array(re.findall(r"(\S+) seconds", done.stdout)[-3:-1], dtype=float)
            seconds += own_clock * min(1, watch.read() / own_clock.sum())
            chains.append(pd.read_csv(output, comment="#").filter(regex="[^_]$").to_numpy())
        yield Timing(f"cmdstan {metric}", seconds[0] / CORES, seconds[1] / CORES, np.stack(chains))


def build_pymc(case: Path) -> Any:
    with pm.Model() as model:
        getattr(pymc_models, case.name)(SimpleNamespace(**read_case(case)))
    return model


def run_nutpie(case: Path, model: Any) -> Iterator[Timing]:
    compiled = nutpie.compile_pymc_model(model)

    def timed(low_rank: bool, draws: int, raw: bool) -> tuple[float, Any]:
        watch = Stopwatch()
        trace = nutpie.sample(
            compiled,
            draws=draws,
            chains=CHAINS,
            cores=CORES,
            seed=1,
            save_warmup=False,
            progress_bar=False,
            low_rank_modified_mass_matrix=low_rank,
            return_raw_trace=raw,
        )
        return watch.read(CORES), trace

    for low_rank in [True] if case.name in RIDGES else [False, True]:
        warmup, _ = timed(low_rank, 1, raw=True)
        # Quick models need more draws, or the difference of two timings is all noise.
        draws = int(DRAWS * np.clip(0.5 / warmup, 1, 10))
        total, trace = timed(low_rank, draws, raw=False)
        if total < 1:  # converting the trace would show
            total, _ = timed(low_rank, draws, raw=True)
        posterior = trace.posterior
        values = [posterior[variable.name].values.reshape(CHAINS, draws, -1) for variable in model.free_RVs]
        yield Timing(
            "nutpie low-rank" if low_rank else "nutpie", warmup, total - warmup, np.concatenate(values, axis=2)
        )


def run_numpyro(case: Path, model: Any, dim: int) -> Iterator[Timing]:
    point = model.initial_point()
    centre, unravel = jax.flatten_util.ravel_pytree([point[value.name] for value in model.value_vars])
    log_density = get_jaxified_logp(model)
    for dense in dense_choices(case, dim):
        begin, step = hmc(lambda x: -log_density(unravel(x)))

        def advance(state: Any, count: int, step: Any = step) -> Any:
            return jax.lax.scan(lambda now, _: (step(now), now.z), state, length=count)

        jitter = np.random.default_rng(1).uniform(-1, 1, (CHAINS, dim))
        states = [begin(centre + jitter[c], WARMUP, dense_mass=dense, rng_key=jax.random.key(c)) for c in range(CHAINS)]
        seconds = []
        for count in WARMUP, DRAWS:
            compiled = jax.jit(advance, static_argnums=1).lower(states[0], count).compile()
            watch = Stopwatch()
            states, draws = zip(*jax.block_until_ready([compiled(state) for state in states]), strict=True)
            seconds.append(watch.read() / CORES)
        yield Timing("numpyro dense" if dense else "numpyro", seconds[0], seconds[1], np.stack(draws))
