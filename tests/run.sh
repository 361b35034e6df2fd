#!/usr/bin/env bash
# Installs what is missing, builds in build/, and runs every test.
#   tests/run.sh [--sanitize] [PYTEST ARGUMENT...]
# --sanitize builds in build-sanitize/ with AddressSanitizer and UBSan.
set -euo pipefail
cd "$(dirname "$0")/.."
jobs/setup.sh --tests
source jobs/env.sh

export MCMC_BUILD=$PWD/build
options=(-DMCMC_TESTS=ON)
if [[ ${1:-} == --sanitize ]]; then
    shift
    MCMC_BUILD+=-sanitize
    options+=(-DMCMC_SANITIZE=ON)
    export ASAN_OPTIONS=detect_leaks=0 # Open MPI frees little of its own memory
fi

make_python() {
    cmp -s tests/requirements.txt build/venv/requirements.txt && return
    echo "Installing Python packages in build/venv"
    python3 -m venv --clear build/venv
    build/venv/bin/python -m pip install --quiet --no-compile --requirement tests/requirements.txt
    cp tests/requirements.txt build/venv/
}

cores=$(env -u OMP_NUM_THREADS nproc) # which nproc would obey
mkdir -p build
make_python &
python_job=$!
trap wait EXIT
echo "Building in $MCMC_BUILD"
cmake -S . -B "$MCMC_BUILD" --log-level=WARNING "${options[@]}" >/dev/null
cmake --build "$MCMC_BUILD" --parallel "$cores" | { grep -vE '^(\[ *[0-9]+[%/]|-- |Consolidate|Scanning)' || true; }
wait "$python_job"

export PATH=$PWD/build/venv/bin:$PATH:/usr/sbin:/sbin
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
status=0
(cd "$MCMC_BUILD" && ctest --parallel "$cores" --output-on-failure --timeout 900) || status=1
# Each worker starts several ranks, so more of them than this only crowd one another.
python -m pytest --numprocesses $((cores < 8 ? cores : 8)) "$@" || status=1
exit "$status"
