"""MLflow, as a view of the store.

tracker   records a command in the store as it runs
sweeps    reads a sweep back
view      turns it into the runs that MLflow should show
writer    makes MLflow show one
sync      does so for those that differ. `run`, `sync` and `ui` all go this one way
"""

import os

# MLflow reads these as it is imported, which only this package does.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# With the defaults, one call to a server that is down blocks for four minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
