import pytest

from clsweep.report.formats.markdown import as_markdown


@pytest.fixture(scope="module", autouse=True)
def quickly():
    """Drawing figures takes seconds."""

    def attach(report, folder):
        (folder / "tables.md").write_text(as_markdown(report))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clsweep.sweep.driver.write_attachments", attach)
        yield
