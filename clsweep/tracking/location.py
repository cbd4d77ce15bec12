"""Where MLflow's data lies when no server is named."""

import logging
import uuid
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking import MlflowClient

from clsweep.store.files import Store
from clsweep.tracking.disks import local_folder


def connect(store: Store, uri: str | None) -> MlflowClient:
    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return MlflowClient(uri or local_database(store))


def local_database(store: Store) -> str:
    return database_in(local_folder(store))


def database_in(folder: Path) -> str:
    """Its URI. It is made under another name, as a half-made one cannot be opened."""
    database = folder / "mlflow.db"
    if not database.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{uuid.uuid4().hex}.db"
        try:
            SqlAlchemyStore(_uri(draft), (folder / "artifacts").as_uri()).engine.dispose()
            with FileLock(folder / "mlflow.db.lock"):
                if not database.exists():  # or another driver was first
                    draft.replace(database)
        finally:
            draft.unlink(missing_ok=True)
    return _uri(database)


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database), safe='/ ')}"
