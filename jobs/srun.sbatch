#!/bin/bash
# Samples under srun, and requeues itself until the run has converged.
#   sbatch srun.sbatch [config.ini [OPTION...]]
# Edit the account, the size and the config. Submit it again at any time to continue the run.
#SBATCH --account=YOUR_ACCOUNT
#SBATCH --ntasks=64
#SBATCH --time=12:00:00
#SBATCH --job-name=mcmc
#SBATCH --output=%x-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=USR1@120
config=${1:-config.ini}
most_requeues=200
mpi=${SLURM_MPI_TYPE:-$(mcmc-mpi --srun-mpi)} # one of `srun --mpi=list`

srun --mpi="$mpi" --kill-on-bad-exit=1 mcmc-mpi "$config" "${@:2}"
status=$?

# 75 means stopped with more to do. Failures (1, 2) and giving up (3) need a person.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
