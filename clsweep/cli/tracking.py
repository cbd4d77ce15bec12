"""`clsweep sync` and `ui`: a store in MLflow."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from clsweep.cli.arguments import STORE, Mlflow, StorageOptions, StoreUrl, open_store_with_sweeps
from clsweep.errors import ClsweepError

if TYPE_CHECKING:
    from clsweep.store.files import Store


def sync(store: StoreUrl = STORE, storage_options: StorageOptions = None, mlflow: Mlflow = None) -> None:
    """Fill in or rebuild MLflow from the store.

    A command that was killed outright shows as stopped from the next sync, or while `ui` runs: at once on its own
    machine, and after two minutes on another. In a metric's name, a character that MLflow refuses becomes _.

    MLflow cannot change what it has logged. So --fresh leaves each old run among the deleted ones, and a run that an
    earlier release logged still lists the settings that have no effect.
    """
    fill_mlflow(open_store_with_sweeps(store, storage_options), mlflow)


def fill_mlflow(store: "Store", uri: str | None) -> None:
    from clsweep.store.redaction import redact
    from clsweep.tracking.location import tracking_uri
    from clsweep.tracking.sync import StoreSync
    from clsweep.tracking.ui import describe

    uri = tracking_uri(uri)
    address = f"{redact(uri).rstrip('/')}/" if uri and uri.startswith("http") else None
    with mlflow_errors("MLflow did not take the runs", uri):
        for _, synced in StoreSync(store, uri).update():
            print(describe(synced, address))
    print("MLflow is up to date with the store.")


@contextmanager
def mlflow_errors(heading: str, uri: str | None) -> Iterator[None]:
    from clsweep.tracking.location import explain

    try:
        yield
    except ClsweepError:
        raise
    except Exception as error:  # MLflow's client, HTTP or SQL
        raise ClsweepError(f"{heading}: {explain(error, uri)}") from None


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
