"""DomainNet (Peng et al., 2019). A class folder holds both splits, and two lists for each domain tell them apart."""

from collections import Counter
from collections.abc import Sequence

from clsweep.data.base_settings import Download
from clsweep.data.benchmarks.image_index import ImageIndex, Labelled
from clsweep.data.benchmarks.published import Photographs, check_no_split_is_named, fields_of, named, required
from clsweep.data.formats.folders import read_domains
from clsweep.data.io.files import File
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes, some_of
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError

_SPLITS = ("train", "test")
_LINE = r"(.+/([^/]+)/[^/]+?)\s+(\d+)"


_VISDA = "http://csr.bu.edu/ftp/visda/2019/multi-source"
#: The lists come first, so that a fault shows before gigabytes have arrived.
_DOMAINNET_MD5 = {
    "domainnet/txt/clipart_train.txt": "b4349693a7f9c05c53955725c47ed6cb",
    "domainnet/txt/clipart_test.txt": "f5ddbcfd657a3acf9d0f7da10db22565",
    "domainnet/txt/infograph_train.txt": "379b50054f4ac2018dca4f89421b92d9",
    "domainnet/txt/infograph_test.txt": "779626b50869edffe8ea6941c3755c71",
    "domainnet/txt/painting_train.txt": "7db0e7ca73ad9982f6e1f7f3ef372c0a",
    "domainnet/txt/painting_test.txt": "232b35dc53f26d414686ae579e38d9b5",
    "domainnet/txt/quickdraw_train.txt": "b732ced3939ac8efdd8c0a889dca56cc",
    "domainnet/txt/quickdraw_test.txt": "c1a828fdfe216fb109f1c0083a252c6f",
    "domainnet/txt/real_train.txt": "8ebf02c2075fadd564705f0dc7cd6291",
    "domainnet/txt/real_test.txt": "6098816791c3ebed543c71ffa11b9054",
    "domainnet/txt/sketch_train.txt": "1233bd18aa9a8a200bf4cecf1c34ef3e",
    "domainnet/txt/sketch_test.txt": "d8a222e4672cfd585298aa14d02ea441",
    "groundtruth/clipart.zip": "cd0d8f2d77a4e181449b78ed62bccf1e",
    "infograph.zip": "720380b86f9e6ab4805bb38b6bd135f8",
    "groundtruth/painting.zip": "1ae32cdb4f98fe7ab5eb0a351768abfd",
    "quickdraw.zip": "bdc1b6f09f277da1a263389efe0c7a66",
    "real.zip": "dcc47055e8935767784b7162e7c7cca6",
    "sketch.zip": "658d8009644040ff7ce30bb2e820850f",
}
_DOMAINNET = tuple(Download(f"{_VISDA}/{path}", md5) for path, md5 in _DOMAINNET_MD5.items())


class DomainNet(Photographs):
    """DomainNet: 345 classes in six domains, with about 410,000 training and 177,000 test images.

    `source` may hold the six zips and their twelve lists, or split folders in each domain. The order is S-Prompts':
    clipart, infograph, painting, quickdraw, real, sketch. It takes 115 GB in each machine's cache, so consider a
    smaller `side`.
    """

    download, further_downloads = _DOMAINNET[0], _DOMAINNET[1:]
    usual_domains = ("clipart", "infograph", "painting", "quickdraw", "real", "sketch")
    archives = tuple(f"{domain}.zip" for domain in usual_domains)
    usual_size = (345, 1188, 512)

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        notes = workspace.notes
        texts = [file for file in files if file.suffix == ".txt"]
        if not any(named(texts, f"{domain}_{split}.txt") for domain in self.usual_domains for split in _SPLITS):
            return _read_split_folders(files, self, notes)
        check_no_split_is_named(self)
        present = {file.parts[-3] for file in files if file.is_image and len(file.parts) > 2}
        lists = {
            (split, domain): required(texts, f"{domain}_{split}.txt", f"lists the {split} images of {domain}")
            for domain in self.usual_domains
            if domain in present
            for split in _SPLITS
        }
        if not lists:
            raise InputError(f"It has the lists, but no folder or zip of {some_of(self.usual_domains)}.")
        lines = {key: fields_of(listing, _LINE, "a path and a label") for key, listing in lists.items()}
        name_of = _class_names([line for listed in lines.values() for line in listed])
        index, splits = ImageIndex(files, depth=3), {split: dict[str, Labelled]() for split in _SPLITS}
        for (split, domain), listing in lists.items():
            rows = [(name_of[int(label)], path) for path, _, label in lines[split, domain]]
            splits[split][domain] = index.find(rows, listing)
        index.check_complete(self, notes)
        notes.summary = "The splits and the labels are those of the lists."
        train, test = map(Rows.of_domains, splits.values())
        return RawDataset(train, test, [name_of[label] for label in sorted(name_of)])


def _class_names(lines: list[tuple[str, ...]]) -> dict[int, str]:
    """The label decides an image's class, which is named after the folder that most of its images lie in."""
    counts = Counter((int(label), folder) for _, folder, label in lines)
    return dict(pair for pair, _ in reversed(counts.most_common()))


def _read_split_folders(files: Sequence[File], settings: DomainNet, notes: Notes) -> RawDataset:
    dataset = read_domains(files, settings, notes, test_share=None)
    if dataset.undivided:
        domain = min(dataset.undivided)
        raise InputError(f"It lacks the lists that give the splits, such as {domain}_train.txt and {domain}_test.txt.")
    return dataset
