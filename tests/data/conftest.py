import pytest

from clsweep.data.io import downloads
from clsweep.store import urls
from tests.data.web import serving


@pytest.fixture(autouse=True)
def no_proxy_and_no_waiting(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(downloads, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(urls, "_silent_since", {})


@pytest.fixture
def site():
    with serving() as site:
        yield site
