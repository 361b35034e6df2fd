#!/bin/bash
# Samples under mpirun, and requeues itself until the run has converged.
#   sbatch mpirun.sbatch [config.ini [OPTION...]]
# Edit the account, the size and the config. Submit it again at any time to continue the run.
#SBATCH --account=YOUR_ACCOUNT
#SBATCH --ntasks=64
#SBATCH --time=12:00:00
#SBATCH --job-name=mcmc
#SBATCH --output=%x-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
config=${1:-config.ini}
most_requeues=200

# SLURM cannot warn mpirun's ranks, so it warns this shell, which runs a trap only while it is in `wait`.
mpirun mcmc-mpi "$config" "${@:2}" &
launcher=$!
trap 'interrupted=1; kill -USR1 "$launcher"' USR1
# On scancel, stay until the ranks have saved the run: SLURM kills them when this shell ends.
trap 'interrupted=1; most_requeues=0' TERM
interrupted=1
while ((interrupted)); do
    interrupted=0
    wait "$launcher"
    status=$?
done

# 75 means stopped with more to do. Failures (1, 2) and giving up (3) need a person.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
