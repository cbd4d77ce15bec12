"""A run's attached files become tensors. They are read as a backbone's weights are, so no pickle is ever run."""

import tempfile
from pathlib import Path

from torch import Tensor

from clsweep.backbones.files import read_path
from clsweep.errors import SettingError, first_line
from clsweep.plugins.attachments import Attachment
from clsweep.runs import Run


def attached_tensors(run: Run) -> dict[str, Tensor]:
    """By the learner's key."""
    return {each.key.removeprefix("learner."): _tensor(each) for each in run.attachments}


def _tensor(attachment: Attachment) -> Tensor:
    assert attachment.content is not None, "a run from the store is not trained again"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "the file")).write_bytes(attachment.content)
        try:
            tensors = [tensor.clone() for tensor in read_path(path).values()]
        except Exception as error:  # each format's reader fails in its own way
            raise SettingError(attachment.key, f"it cannot be loaded: {first_line(error)}.") from None
    if len(tensors) != 1:
        raise SettingError(attachment.key, f"the file holds {len(tensors)} tensors. Save the one that is wanted.")
    if not (tensors[0].is_floating_point() and tensors[0].isfinite().all()):
        raise SettingError(attachment.key, "its tensor must hold finite floating-point numbers.")
    return tensors[0]
