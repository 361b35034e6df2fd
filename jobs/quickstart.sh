#!/usr/bin/env bash
# Installs what is missing, builds mcmc-mpi in build/, and fits flat LCDM to the DESI DR2 distances.
set -euo pipefail
cd "$(dirname "$0")/.."
jobs/setup.sh
source jobs/env.sh

cores=$(nproc)
echo "Building in $PWD/build"
cmake -S . -B build --log-level=WARNING >/dev/null
cmake --build build --target mcmc-mpi --parallel "$cores" >/dev/null

# The example has eight chains. Open MPI counts cores and not their threads, and asks before it runs as root.
launch=(mpirun -n $((cores < 8 ? cores : 8)))
if [[ $(build/mcmc-mpi --srun-mpi) == pmix ]]; then
    launch+=(--oversubscribe --bind-to none)
    ((EUID != 0)) || launch+=(--allow-run-as-root)
fi
set -- "${launch[@]}" build/mcmc-mpi configs/desi_bao/lcdm.ini "$@"
echo "$*"
"$@"
echo "Next, try: build/mcmc-mpi plot corner lcdm.h5 -o lcdm.svg"
