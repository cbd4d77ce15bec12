import shutil

import pytest

from clsweep.report.formats.markdown import as_markdown
from clsweep.tracking import location


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    return location.database_in(tmp_path_factory.mktemp("empty"))


@pytest.fixture(scope="module", autouse=True)
def quickly(empty_database):
    """Making a database and drawing figures each take seconds."""
    database_in = location.database_in

    def from_the_empty_one(folder):
        if not (folder / "mlflow.db").exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(empty_database, folder)
        return database_in(folder)

    def attach(report, folder):
        (folder / "tables.md").write_text(as_markdown(report))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(location, "database_in", from_the_empty_one)
        patch.setattr("clsweep.sweep.driver.write_attachments", attach)
        yield
