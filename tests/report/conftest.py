import pytest

from tests.report.sweeps import HOSTILE, made_up


@pytest.fixture(scope="session")
def awkward(world, tmp_path_factory):
    """Hostile names everywhere, a row with a failed and a pending seed, and a row that has not begun."""
    rows = {name: [50.0 + place, 52.0 + 2 * place, 49.0] for place, name in enumerate(HOSTILE)}
    rows |= {"broken": [99.0, "failed", "pending"], "unstarted": ["pending"] * 3}
    return made_up(world, tmp_path_factory.mktemp("awkward"), rows, title=HOSTILE[0])
