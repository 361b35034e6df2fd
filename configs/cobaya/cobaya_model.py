"""A plugin that evaluates the likelihoods and theory of a Cobaya YAML file. As a script, it writes the config for one:

    python cobaya_model.py model.yaml > model.ini

The config then holds each parameter's prior, and the YAML everything else, its `prior:` block included.
"""

import contextlib
import logging
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

# Each rank evaluates the model by itself.
os.environ["COBAYA_NOMPI"] = "1"

from cobaya.model import get_model  # type: ignore[import-untyped]  # noqa: E402


def load(yaml: str) -> Any:
    """Paths in the YAML start at its folder."""
    folder, name = os.path.split(os.path.abspath(yaml))
    os.chdir(folder)
    sys.path.insert(0, folder)
    return get_model(name, debug=logging.ERROR)


def setup(folder: str, yaml: str, kept_states: int = 17) -> Any:
    """`kept_states` lets fast steps skip the theory. It takes two for each chain of a rank, and one more."""
    model = load(os.path.join(folder, yaml))
    model.set_cache_size(kept_states)
    return model


def loglike(state: Any, **point: float) -> Any:
    parameters = state.parameterization
    joint_prior = sum(state.prior.logps_external(parameters.to_input(parameters.check_sampled(point))))
    if joint_prior == -math.inf:
        return joint_prior
    log_likelihood, derived = state.loglike(point)
    return joint_prior + log_likelihood, dict(zip(parameters.derived_params(), derived, strict=False))


def prior_arguments(name: str, pdf: Any) -> tuple[str, list[Any]]:
    """Our distribution for one of SciPy's."""
    kind, given = pdf.dist.name, pdf.kwds
    loc, scale = given.get("loc", 0), given.get("scale", 1)
    lower, upper = map(float, pdf.support())
    if kind == "uniform" or (kind in ("loguniform", "reciprocal") and loc == 0):
        return "uniform" if kind == "uniform" else "log_uniform", [lower, upper]
    if kind in ("norm", "truncnorm", "halfnorm", "cauchy", "halfcauchy", "laplace", "logistic"):
        bounds = [f"{side}={end:.15g}" for side, end in (("lower", lower), ("upper", upper)) if math.isfinite(end)]
        return "normal" if kind.endswith("norm") else kind.removeprefix("half"), [loc, scale, *bounds]
    if kind == "t":
        return "student_t", [given["df"], loc, scale]
    if kind == "lognorm" and loc == 0:
        return "lognormal", [math.log(scale), given["s"]]
    if kind in ("gamma", "expon") and loc == 0:
        return "gamma", [given.get("a", 1), 1 / scale]
    if kind == "beta" and (loc, scale) == (0, 1):
        return "beta", [given["a"], given["b"]]
    sys.exit(f"the prior of {name}, {kind} with {given}, has no counterpart; give it a uniform one and a `prior:` term")


def parameter_lines(model: Any) -> Iterator[str]:
    labels = model.parameterization.labels()
    sampled = model.parameterization.sampled_params_info()
    for (name, info), pdf, reference in zip(sampled.items(), model.prior.pdf, model.prior.ref_pdf, strict=True):
        distribution, arguments = prior_arguments(name, pdf)
        if hasattr(reference, "std"):
            arguments += [f"start={reference.mean():.15g}", f"width={reference.std():.15g}"]
        elif math.isfinite(reference):
            arguments += [f"start={reference:.15g}", f"width={info.get('proposal') or pdf.std() / 10:.15g}"]
        if info.get("periodic"):
            arguments.append("periodic=yes")
        if info.get("latex") and '"' not in labels[name]:
            arguments.append(f'label="{labels[name]}"')
        words = [word if isinstance(word, str) else f"{word:.15g}" for word in arguments]
        yield f"{name} = {distribution}({', '.join(words)})"


def speed_lines(model: Any) -> Iterator[str]:
    """Parameters are fast if moving any of them takes under a fifth of the time of a whole evaluation."""
    model.measure_and_set_speeds(n=2, max_tries=1000)
    seconds = {component: 1 / component.get_speed() for component in model.components}
    shares = {
        name: sum(seconds[component] for component in components) / sum(seconds.values())
        for name, components in model.sampled_dependence.items()
    }
    fast = [name for name, share in shares.items() if share < 0.2]
    if fast:
        touched = {component for name in fast for component in model.sampled_dependence[name]}
        yield f"fast = {', '.join(fast)}"
        yield f"fast_cost = {max(sum(seconds[part] for part in touched) / sum(seconds.values()), 1e-3):.2g}"


def config_lines(yaml: str) -> Iterator[str]:
    plugin = os.path.relpath(__file__)
    model = load(yaml)
    yield from ["[params]", *parameter_lines(model), "", "[plugin]", f"file = {plugin}", f"yaml = {yaml}"]
    derived = [name for name in model.parameterization.derived_params() if name.isidentifier()]
    if derived:
        yield f"derived = {', '.join(derived)}"
    yield from speed_lines(model)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    with contextlib.redirect_stdout(sys.stderr):
        lines = list(config_lines(sys.argv[1]))
    print("\n".join(lines))
