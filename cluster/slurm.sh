#!/usr/bin/env bash
# Run a sweep on a Ray cluster made of the job's nodes. The arguments are those of `clsweep run`.
#
#   sbatch --nodes 4 cluster/slurm.sh FILE --store /shared/clsweep-store
#
# Submit it from a folder that all nodes share, with clsweep's environment active. See docs/cluster.md.
#
#SBATCH --job-name=clsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --mem=0
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# The job ends with `ray stop`, which would also end another job's Ray on a shared node.
#SBATCH --exclusive
set -euo pipefail

if (($# == 0)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
  echo "Usage: sbatch [SBATCH OPTIONS] cluster/slurm.sh FILE [OPTIONS OF clsweep run]" >&2
  exit 2
fi
if ! command -v clsweep > /dev/null; then
  echo "clsweep is not on PATH. Activate its environment before sbatch." >&2
  exit 2
fi

hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=${hosts%%$'\n'*}

# The environment carries the token to every node, whether or not they share a home.
RAY_AUTH_TOKEN=$(ray get-auth-token --generate)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# The default, 30 s, is short for imports from a network file system.
export RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=${RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT:-300}

# symmetric-run exits 0 when Ray fails to start, so clsweep's own status travels in a file.
status=$(mktemp "$PWD/.clsweep-status.XXXXXX")
trap 'rm -f "$status"' EXIT

srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none --export=ALL \
  ray symmetric-run --address "$head:6379" --min-nodes "$SLURM_JOB_NUM_NODES" -- \
  bash -c 'clsweep run "$@" --address auto; echo $? > "$0"' "$status" "$@" || true

if [[ ! -s $status ]]; then
  echo "Ray did not start, or stopped before clsweep finished. Submit the same command again to resume." >&2
  exit 1
fi
exit "$(< "$status")"
