#!/bin/bash
# Runs `milpipe run` as a job, so that it outlives your login and resumes after its walltime:
#   sbatch driver.sbatch study.yaml --cluster slurm.yaml --catalog /scratch/me/results
# It uses the `milpipe` on your PATH, or the one that MILPIPE names.
#SBATCH --job-name=milpipe
#SBATCH --output=milpipe-%j.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
set -u

# The temporary Prefect server keeps an SQLite database in the temporary folder, which should be on this node's disk.
export TMPDIR=${SLURM_TMPDIR:-/tmp}

"${MILPIPE:-milpipe}" run "$@" &
driver=$!
out_of_time=false
trap 'out_of_time=true; kill -TERM "$driver"' USR1
trap : TERM # scancel signals the driver too; stay until it has cancelled its own jobs

wait "$driver"
status=$?
while kill -0 "$driver" 2>/dev/null; do # a signal cut the wait short
  wait "$driver"
  status=$?
done

if $out_of_time && ((status != 0)); then
  if ((${SLURM_RESTART_COUNT:-0} < ${MILPIPE_MAX_RESTARTS:-20})); then
    echo "The walltime is nearly over. This job goes back into the queue, and will resume."
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "The study is not done after $SLURM_RESTART_COUNT restarts. Submit this job again to go on."
  fi
fi
exit "$status"
