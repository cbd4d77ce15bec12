"""CORe50 (Lomonaco and Maltoni, 2017): `s1/o1/C_01_01_000.png` is a frame of object 1 in setting 1."""

import re
from collections.abc import Sequence

from clsweep.data.base_settings import Download
from clsweep.data.benchmarks.image_index import Labelled
from clsweep.data.benchmarks.published import SIDE_HELP, Photographs, check_no_split_is_named
from clsweep.data.io.files import File
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import note_unclassed, some_files, some_of
from clsweep.data.raw import RawDataset, Rows, in_counting_order
from clsweep.errors import InputError
from clsweep.settings import setting

_TESTED_ON = ("s3", "s7", "s10")
_FOLDERS = re.compile(r"s([1-9]|1[01])/o\d+")


class Core50(Photographs):
    """CORe50: video frames of 50 objects in eleven settings, of which eight are for training and three for testing.

    `source` may be `core50_128x128.zip`. It is tested on s3, s7 and s10. A video's first frames are near copies, so
    `train_per_class` gives little variety.
    """

    side: int = setting(128, SIDE_HELP, ge=1, le=1024)

    download = Download(
        "http://bias.csr.unibo.it/maltoni/download/core50/core50_128x128.zip", "745f3373fed08d69343f1058ee559e13"
    )
    usual_domains = ("s1", "s2", "s4", "s5", "s6", "s8", "s9", "s11")
    archives = ("core50_128x128.zip",)
    usual_size = (50, 2398, 899)
    view = 1.0

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        notes = workspace.notes
        check_no_split_is_named(self)
        frames: dict[tuple[str, ...], File] = {}
        for file in files:
            is_a_frame = file.is_image and _FOLDERS.fullmatch("/".join(file.parts[-3:-1]))
            if is_a_frame and (first := frames.setdefault(file.parts[-3:], file)) is not file:
                raise InputError(
                    f"{some_files([first, file])} are the same frame. Name the folder of one as the source."
                )
        if not frames:
            raise InputError("It holds no frame such as s1/o1/C_01_01_000.png.")
        note_unclassed(files, frames.values(), notes)
        rows: dict[str, Labelled] = {domain: [] for domain in (*self.usual_domains, *_TESTED_ON)}
        for (domain, name, _), frame in sorted(frames.items()):
            rows[domain].append((name, frame))
        if lacking := [domain for domain in _TESTED_ON if not rows[domain]]:
            notes.append(f"Its test set lacks {some_of(lacking)}. To compare with published scores, add that.")
        train, test = (
            Rows.of_domains({name: rows[name] for name in names}) for names in (self.usual_domains, _TESTED_ON)
        )
        notes.summary = "The test set is s3, s7 and s10."
        return RawDataset(
            train, test, sorted({name for _, name, _ in frames}, key=in_counting_order), domain_order=list(rows)
        )
