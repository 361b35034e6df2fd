"""Compares mcmc-mpi with Stan, nutpie and walnutpie on a folder of Stan programs.

NAME.stan may have its data in NAME.json, and reference draws in NAME.reference.json: a list with an object for each
chain, from names such as "b[2]" to draws. Without those, Stan's draws are the reference if it converges.

Costs are for each effective draw, by the lowest bulk or tail ESS of the parameters, and include the warm-up.
Install requirements.txt first.
"""

import json
import resource
import sys
from pathlib import Path

import arviz as az
import numpy as np
import stanli
from samplers import SAMPLERS, data_of, in_child

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from measure import make_parser

ELEMENTS = 24  # of each array, evenly spaced: diagnostics of thousands would take longer than the runs
LEVELS = np.array([0.05, 0.5, 0.95])
RHAT, ESS = 1.01, 400  # with no divergence, what Stan's documentation asks of a run
WRONG = 5  # standard errors, among some ten thousand comparisons


def parameter_names(program):
    names = stanli.bridgestan_model(stan_file=program, data=data_of(program)).param_names()
    return list(dict.fromkeys(name.split(".")[0] for name in names))


def describe(draws):
    ess = min(az.ess(draws, method="bulk"), az.ess(draws, method="tail"))
    found = {"ess": ess, "rhat": float(az.rhat(draws))}
    return found | {"quantiles": np.quantile(draws, np.linspace(0, 1, 201)).tolist()}


def run(sampler, program, options):
    result = SAMPLERS[sampler](program, options.seed, options)
    resource.setrlimit(resource.RLIMIT_CPU, (resource.RLIM_INFINITY,) * 2)
    columns = {}
    for name in parameter_names(program):
        draws = result.draws[name]
        indices = list(np.ndindex(draws.shape[2:]))
        for index in indices[:: -(-len(indices) // ELEMENTS)]:
            values = draws[(..., *index)]
            if np.ptp(values) > 1e-12 * np.abs(values).max():
                columns[name + (f"[{','.join(str(i + 1) for i in index)}]" if index else "")] = describe(values)
    ess, rhat = min(c["ess"] for c in columns.values()), max(c["rhat"] for c in columns.values())
    converged = rhat <= RHAT and ess >= ESS and not result.divergences if result.converged is None else result.converged
    figures = {"seconds": result.seconds, "gradients": result.gradients, "divergences": result.divergences}
    return figures | {
        "state": "converged" if converged else "unconverged",
        "ess": ess,
        "rhat": rhat,
        "columns": columns,
    }


def kept(path, work):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def reference_columns(path):
    chains = json.loads(path.read_text())
    return {name: describe(np.array([chain[name] for chain in chains])) for name in chains[0]}


def worst_error(columns, reference):
    """In standard errors: how far the share of draws below a reference quantile is from its level."""
    errors = [0.0]
    for name in columns.keys() & reference.keys():
        own, other = columns[name], reference[name]
        grid = np.linspace(0, 1, len(own["quantiles"]))
        shares = np.interp(np.interp(LEVELS, grid, other["quantiles"]), own["quantiles"], grid)
        # The arcsine of its root has the same variance whatever the share.
        gaps = 2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(LEVELS)))
        errors.append(np.abs(gaps).max() / np.sqrt(1 / own["ess"] + 1 / other["ess"]))
    return max(errors)


def advantage(results, peer, cost):
    """How many times more the peer spends on an effective draw."""
    own, other = results["ours"], results.get(peer, {})
    if own["state"] != "converged" or not other.get(cost):
        return None
    return other[cost] / other["ess"] / (own[cost] / own["ess"])


def compare(program, options):
    results = {}
    for sampler in ("ours", *options.peers):
        path = options.results / (options.label if sampler == "ours" else sampler) / f"{program.stem}.json"
        results[sampler] = kept(path, lambda s=sampler: in_child(lambda: run(s, program, options), options.limit))
    own, stan = results["ours"], results.get("stan", {})
    draws = program.with_suffix(".reference.json")
    reference = stan["columns"] if stan.get("state") == "converged" else None
    if draws.exists():
        reference = kept(options.results / "reference" / f"{program.stem}.json", lambda: reference_columns(draws))
    row = {"error": worst_error(own["columns"], reference) if reference and own["state"] == "converged" else None}
    row["gradients"] = advantage(results, "stan", "gradients")
    row |= {peer: advantage(results, peer, "seconds") for peer in options.peers}
    figures = "".join(f"{'-' if value is None else format(value, '.1f'):>10}" for value in row.values())
    costs = f"{own['gradients']:9.0f}{own['ess']:7.0f}{own['seconds']:7.2f}" if "ess" in own else " " * 23
    print(f"{program.stem[:34]:35}{own['state']:12}{stan.get('state', ''):12}{costs}{figures}", flush=True)
    if "message" in own:
        print("    " + own["message"].replace("\n", "\n    "))
    return row | {"name": program.stem, "state": own["state"], "of_stan": stan}


def print_ratios(title, rows, key):
    ratios = {row["name"]: row[key] for row in rows if row.get(key)}
    if ratios:
        mean, worst = np.exp(np.log(list(ratios.values())).mean()), min(ratios, key=ratios.get)
        print(f"{title}: {mean:.1f} over {len(ratios)} models; lowest {ratios[worst]:.2f}, on {worst}")


def print_totals(rows, peers):
    states = [row["state"] for row in rows]
    print("\n" + ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states))))
    checked = [row for row in rows if row["error"] is not None]
    print(f"Converged and wrong, of {len(checked)} checked:", [row["name"] for row in checked if row["error"] > WRONG])
    stan_converged = [row for row in rows if row["of_stan"].get("state") == "converged"]
    print("Only Stan converged:", [row["name"] for row in stan_converged if row["state"] != "converged"])
    print("Geometric means of the peer's cost over ours:")
    print_ratios("  Stan's gradients", rows, "gradients")
    print_ratios("  Stan's gradients, where it converged", stan_converged, "gradients")
    for peer in peers:
        slow = [row for row in rows if row["of_stan"].get("seconds", 0) > 1]
        print_ratios(f"  {peer}'s CPU time, where Stan takes over a second", slow, peer)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these programs")
    parser.add_argument("--peers", nargs="*", default=["stan"], choices=list(SAMPLERS)[1:])
    parser.add_argument("--limit", type=int, default=60, help="CPU seconds for each run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="for our runs")
    parser.add_argument("--results", type=Path, required=True, help="a folder; runs that it holds are not repeated")
    parser.add_argument("--label", default="ours", help="the name there for our runs, such as that of a build")
    options = parser.parse_args()
    programs = [options.folder / f"{name}.stan" for name in options.names] or sorted(options.folder.glob("*.stan"))
    ratios = "".join(f"{title:>10}" for title in ("error", "gradients", *options.peers))
    print(f"{'':35}{'ours':12}{'Stan':12}{'calls':>9}{'ESS':>7}{'CPU s':>7}{ratios}")
    print_totals([compare(program, options) for program in programs], options.peers)


if __name__ == "__main__":
    main()
