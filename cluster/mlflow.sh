#!/usr/bin/env bash
# Start an MLflow server on loopback unless it is running, and wait until it answers. It admits only those with its token.
#
#   bash cluster/mlflow.sh FOLDER PORT
#   export MLFLOW_TRACKING_TOKEN=$(cat FOLDER/token)
#
# FOLDER holds its database, artifacts, log, process id and token. Run it with clsweep's environment active.
set -euo pipefail

port=${2:?Usage: bash cluster/mlflow.sh FOLDER PORT}
umask 077
mkdir -p "$1"
cd "$1"

# After a reboot, the id may be another program's.
is_running() { [[ -s server.pid ]] && grep -qsF clsweep.tracking.server "/proc/$(< server.pid)/cmdline"; }

if ! is_running; then
  rm -f token
  # A session of its own outlives the SSH connection.
  setsid python -P -m clsweep.tracking.server . "$port" < /dev/null >> server.log 2>&1 &
  echo $! > server.pid
fi

while ((SECONDS < 180)) && kill -0 "$(< server.pid)" 2> /dev/null; do
  [[ -s token ]] && exit 0
  sleep 1
done
echo "MLflow did not start. The end of $PWD/server.log:" >&2
tail -n 20 server.log >&2
exit 1
