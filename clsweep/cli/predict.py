"""`clsweep predict`."""

from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import STORE, StorageOptions, StoreUrl, has_gpu, open_store
from clsweep.errors import InputError

TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run the run's own code, although you never loaded it from your own files.")
]


def predict(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="A finished run's id, or its beginning.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...")],
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    learner: Annotated[
        str | None, typer.Option(metavar="FILE:CLASS", help="Your own learner, if the store lacks its code.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Classify images with a finished run: a line for each, with its path and its class."""
    from clsweep.store.results import Results

    opened = open_store(store, storage_options)
    Results(opened).find(run_id)  # before torch is imported
    if missing := [path for path in images if not path.is_file()]:
        raise InputError(f"{missing[0]} is not a file.")
    from clsweep.engine.predictor import Predictor

    predictor = Predictor(opened, run_id, "cuda" if has_gpu() else "cpu", learner, trust_code)
    for path, name in zip(images, predictor.predict(images), strict=True):
        print(f"{path}\t{name}")
