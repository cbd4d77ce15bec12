"""ImageNet-A (Hendrycks et al., 2021), which was published as a test set and so has no official split."""

from collections.abc import Sequence
from dataclasses import replace

from clsweep.data.base_settings import Download
from clsweep.data.benchmarks.published import Photographs, read_regrouped
from clsweep.data.io.files import File
from clsweep.data.io.workspace import Workspace
from clsweep.data.raw import RawDataset

_TEST_SHARE = 0.2


class ImageNetA(Photographs):
    """ImageNet-A: 7,500 photographs of 200 ImageNet classes, chosen because classifiers get them wrong.

    `source` may be the tar, split folders or Parquet. It has no official split. From the tar, a fifth of each class is
    tested on, as in no paper, so give LAMDA-PILOT's folders.
    """

    download = Download(
        "https://people.eecs.berkeley.edu/~hendrycks/imagenet-a.tar", "c3e55429088dc681f30d81f4726b6595"
    )
    archives = ("imagenet-a.tar",)
    usual_size = (200, 30, 8)

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        notes = workspace.notes
        dataset = read_regrouped([file for file in files if file.parts[-1] != "README.txt"], self, notes)
        if dataset.test is None:
            notes.summary = "A fifth of each class is the test set, which is no published split."
            notes.append(
                f"{notes.summary} To compare with papers, name LAMDA-PILOT's train and test folders as the source."
            )
        return replace(dataset, test_share=_TEST_SHARE)
