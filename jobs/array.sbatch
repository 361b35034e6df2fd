#!/bin/bash
# Samples several configs as a job array. Each task requeues itself until its run has converged.
#   sbatch --array=1-3 array.sbatch a.ini b.ini c.ini
# Edit the account and the size. Each output goes beside its config. Finished runs are left as they are.
#SBATCH --account=YOUR_ACCOUNT
#SBATCH --ntasks=64
#SBATCH --time=12:00:00
#SBATCH --job-name=mcmc
#SBATCH --output=%x-%A_%a.out
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=USR1@120
most_requeues=200
mpi=${SLURM_MPI_TYPE:-$(mcmc-mpi --srun-mpi)} # one of `srun --mpi=list`

task=${SLURM_ARRAY_TASK_ID:-0}
if ((task < 1 || task > $#)); then
    echo "Submit this with --array=1-N, followed by N configs. This task is number $task of $#." >&2
    exit 2
fi
config=${!task}

srun --mpi="$mpi" --kill-on-bad-exit=1 mcmc-mpi "$config" -o "${config%.ini}.h5"
status=$?

# 75 means stopped with more to do. Failures (1, 2) and giving up (3) need a person.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    # One task's SLURM_JOB_ID names the whole array.
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$task"
fi
exit "$status"
