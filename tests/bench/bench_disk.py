"""What a run asks of its file system: the number of writes, and the disk at its peak. Needs strace.

    python tests/bench/bench_disk.py [--folder FOLDER] [--chains 1024] [CASE...]

The peak is the sum of the sizes of the output and its partial files, polled every 5 ms.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import ROOT, make_parser

DERIVED = """
[run]
chains = 8
[data]
x = x.txt
[params]
a = normal(0, 1)
b = normal(0, 1)
[derived]
curve = a + b * x
[likelihood]
log_density = -(a - b)^2
"""
WIDE = "[run]\nchains = {chains}\n[params]\nx[1000] = normal(0, 10)\n[likelihood]\nlog_density = -0.5 * sum(x^2)\n"
CASES = {"farms": "", "derived": DERIVED, "wide": WIDE}
RANKS = 4


def weigh(folder: Path) -> int:
    total = 0
    for path in folder.glob("run.h5*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def run_case(program: Path, folder: Path, text: str) -> str:
    config = folder / "run.ini" if text else ROOT / "configs/hierarchical/farms.ini"
    if text:
        config.write_text(text)
        (folder / "x.txt").write_text("".join(f"{i}\n" for i in range(10000)))
    trace = ["strace", "-ff", "-y", "-qq", "--seccomp-bpf", "-e", "trace=/write", "-o", "trace"]
    sample = [str(program), str(config), "-o", "run.h5", "--quiet", "--set", "run.seed=1"]
    job, peak = subprocess.Popen(["mpirun", "-n", str(RANKS), *trace, *sample], cwd=folder), 0
    while job.poll() is None:
        peak = max(peak, weigh(folder))
        time.sleep(5e-3)
    if job.returncode:
        sys.exit(f"the run failed with {job.returncode}")
    writes = sum(len(re.findall(r"/run\.h5(?!\.lease)", path.read_text())) for path in folder.glob("trace.*"))
    final = weigh(folder)
    return f"{final / 1e6:8.1f} MB{writes:8d} writes   peak {peak / 1e6:8.1f} MB, {peak / final:.1f} times the file"


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--folder", help="on the file system to measure")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--chains", type=int, default=1024, help="of the case `wide`, which writes 1.5 MB for each")
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            text = CASES[name].format(chains=options.chains)
            print(f"{name:8}{run_case(options.program, Path(folder), text)}", flush=True)


if __name__ == "__main__":
    main()
