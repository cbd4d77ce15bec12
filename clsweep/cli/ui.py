"""`clsweep ui`."""

from typing import Annotated

import typer

from clsweep.cli.arguments import STORE, StorageOptions, StoreUrl, open_store_with_sweeps
from clsweep.cli.sync import fill_mlflow


def ui(
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 5000,
) -> None:
    """Serve the MLflow UI for a store, on loopback."""
    opened = open_store_with_sweeps(store, storage_options)
    from clsweep.tracking.ui import HOST, check_port, serve, tunnel

    check_port(port)
    fill_mlflow(opened, None)
    print(f"The MLflow UI is starting at http://{HOST}:{port}. Ctrl-C stops it.")
    print(f"To open that address on another machine, run this there: {tunnel(port)}")
    serve(opened, port, print)
