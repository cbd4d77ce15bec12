import pytest
import torch

from tests.parity.kit import released
from tests.parity.prompt_inputs import initial
from tests.parity.prompt_kit import STREAM, Trial

MISA = STREAM | {"learner.name": "misa"}


@pytest.mark.parametrize(("case", "choice"), [("nearest key", "nearest"), ("no memory", "released")])
def test_it_follows_the_released_program(world, tmp_path, case, choice):
    torch.save(initial("g file", 1, 20, 32), tmp_path / "g.pt")
    torch.save(initial("e file", 10, 60, 32), tmp_path / "e.pt")
    files = {f"learner.{kind}_prompts": str(tmp_path / f"{kind}.pt") for kind in "ge"}
    Trial(world, MISA, files, {"learner.training_choice": choice}).assert_follows(released("misa", case))


def test_the_vector_depends_on_the_files(world):
    assert Trial(world, MISA).departs_from(released("misa", "nearest key"))
