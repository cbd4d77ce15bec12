"""`clsweep ui`."""

from contextlib import closing
from typing import Annotated

import typer

from clsweep.cli.arguments import STORE, StorageOptions, StoreUrl, open_store_with_sweeps


def ui(
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 5000,
) -> None:
    """Serve the MLflow UI for a store, to you alone."""
    opened = open_store_with_sweeps(store, storage_options)
    from clsweep.tracking.server import Server
    from clsweep.tracking.ui import serve

    with closing(Server(port)) as server:
        print("Starting MLflow.")
        serve(opened, server, print)
