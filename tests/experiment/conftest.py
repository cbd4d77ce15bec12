import pytest

from clsweep.errors import InputError
from clsweep.planning.plan import Plan


@pytest.fixture
def refusal(load, store, tmp_path):
    """The message with which `plan` refuses a file, less the folder."""

    def refusal(content, *overrides, profile=None):
        with pytest.raises(InputError) as caught:
            Plan(load(content, *overrides, profile=profile), store).check()
        return str(caught.value).replace(f"{tmp_path}/", "")

    return refusal
