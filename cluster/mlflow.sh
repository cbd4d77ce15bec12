#!/usr/bin/env bash
# Start an MLflow server on loopback unless it is running, and wait until it answers.
#
#   bash cluster/mlflow.sh FOLDER PORT
#
# FOLDER holds its database, artifacts, log and process id.
set -euo pipefail

port=${2:?Usage: bash cluster/mlflow.sh FOLDER PORT}
mkdir -p "$1"
cd "$1"

answers() { curl --fail --silent --noproxy '*' --max-time 5 --output /dev/null "http://127.0.0.1:$port/health"; }

answers && exit 0

# With MLflow's defaults the server is 16 processes and 2.5 GB.
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_DISABLE_TELEMETRY=true
# A session of its own outlives the SSH connection.
setsid mlflow server --host 127.0.0.1 --port "$port" --workers 1 \
  --backend-store-uri "sqlite:///$PWD/mlflow.db" --artifacts-destination "$PWD/artifacts" \
  < /dev/null >> server.log 2>&1 &
server=$!
echo "$server" > server.pid

while ((SECONDS < 180)) && kill -0 "$server" 2> /dev/null; do
  answers && exit 0
  sleep 1
done
echo "MLflow did not start. The end of $PWD/server.log:" >&2
tail -n 20 server.log >&2
exit 1
