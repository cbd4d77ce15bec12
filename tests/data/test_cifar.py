import io
import pickle
import struct

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from clsweep.errors import InputError
from tests.data.trees import encoded, parquet, prepare, tarred, write

NAMES = ["apple", "bus", "train"]
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), dtype=np.uint8)
PLANES = PIXELS.transpose(0, 3, 1, 2).reshape(8, -1)
LABELS = [0, 0, 1, 2, 2, 0, 1, 2]
SPLITS = {"train": slice(0, 5), "test": slice(5, 8)}


def python2_pickle(value):
    """The opcodes of the official files, whose strings are bytes."""

    def dump(value):
        if isinstance(value, str | bytes):
            content = value.encode() if isinstance(value, str) else value
            return b"T" + struct.pack("<i", len(content)) + content
        if isinstance(value, int):
            return b"J" + struct.pack("<i", value)
        if isinstance(value, list):
            return b"](" + b"".join(map(dump, value)) + b"e"
        if isinstance(value, dict):
            return b"}(" + b"".join(dump(key) + dump(item) for key, item in value.items()) + b"u"
        empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        shape = b"".join(map(dump, value.shape)) + b"\x86"
        return empty + b"(K\x01" + shape + dtype + b"\x89" + dump(value.tobytes()) + b"tb"

    return b"\x80\x02" + dump(value) + b"."


def official(dump=python2_pickle, planes=PLANES):
    tree = {"meta": dump({"fine_label_names": NAMES, "coarse_label_names": ["all"]}), "file.txt~": b""}
    for split, rows in SPLITS.items():
        data = np.asfortranarray(planes[rows]) if split == "test" else planes[rows]
        tree[split] = dump({"data": data, "fine_labels": LABELS[rows], "coarse_labels": [0] * len(data)})
    return {f"cifar-100-python/{name}": content for name, content in tree.items()}


def hub():
    files = [encoded(Image.fromarray(image)) for image in PIXELS]
    return {
        f"cifar100/{split}-00000-of-00001.parquet": parquet(
            files[rows], NAMES, "img", coarse_label=[0] * len(files[rows]), fine_label=LABELS[rows]
        )
        for split, rows in SPLITS.items()
    }


def class_folders():
    return {
        f"{split}/{NAMES[LABELS[row]]}/{row}.png": encoded(Image.fromarray(PIXELS[row]))
        for split, rows in SPLITS.items()
        for row in range(8)[rows]
    }


def assert_is_the_original(prepared):
    for split, rows in SPLITS.items():
        assert np.array_equal(prepared.pixels(split), PIXELS[rows])
        assert prepared.classes(split) == [NAMES[label] for label in LABELS[rows]]


FORMS = {
    "archive": ({"c.tar.gz": tarred(official(), "gz")}, "c.tar.gz"),
    "torchvision's root": (official() | {"cifar-100-python.tar.gz": b""}, ""),
    "unpacked": (official(), "cifar-100-python"),
    **{f"pickled again {n}": (official(lambda value, n=n: pickle.dumps(value, n)), "") for n in (2, 4, 5)},
    "hub": (hub(), ""),
    "class folders": (class_folders(), ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_cifar100_gives_the_same_rows(store, tmp_path, form):
    tree, inner = FORMS[form]
    assert_is_the_original(prepare(store, "cifar100", write(tmp_path / "source", tree) / inner))


def test_cifar10_joins_its_five_batches_even_beside_cifar100(store, tmp_path):
    batches = {f"data_batch_{row + 1}": slice(row, row + 1) for row in range(5)} | {"test_batch": SPLITS["test"]}
    tree = {name: python2_pickle({"data": PLANES[rows], "labels": LABELS[rows]}) for name, rows in batches.items()}
    write(tmp_path / "data/cifar-10-batches-py", tree | {"batches.meta": python2_pickle({"label_names": NAMES})})
    assert_is_the_original(prepare(store, "cifar10", write(tmp_path / "data", official(planes=255 - PLANES))))


def test_a_pickle_cannot_run_code(store, tmp_path):
    marker = tmp_path / "ran"
    payload = f"cos\nmkdir\n(V{marker}\ntR.".encode()
    with pytest.raises(InputError, match=r"cifar-100-python/train: it asks for os\.mkdir"):
        prepare(store, "cifar100", write(tmp_path / "source", official() | {"cifar-100-python/train": payload}))
    assert not marker.exists()


WRONG = {
    "lacks test": ("test", None),
    "lacks the file meta": ("meta", None),
    "Cannot read cifar-100-python/train": ("train", official()["cifar-100-python/train"][:500]),
    "Cannot read cifar-100-python/meta": ("meta", pickle.dumps([1])),
    "no entry 'fine_labels'": ("test", pickle.dumps({"data": PLANES, "labels": LABELS})),
    "not 7 rows": ("test", pickle.dumps({"data": PLANES, "fine_labels": LABELS[1:]})),
    "label -1": ("test", pickle.dumps({"data": PLANES[:1], "fine_labels": [-1]})),
    "not of bytes": ("test", pickle.dumps({"data": PLANES[:1].astype(object), "fine_labels": [0]})),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_file_is_explained(store, tmp_path, cause):
    name, content = WRONG[cause]
    tree = {path: kept for path, kept in (official() | {f"cifar-100-python/{name}": content}).items() if kept}
    with pytest.raises(InputError, match=cause):
        prepare(store, "cifar100", write(tmp_path / "source", tree))


def test_a_benchmark_never_makes_up_its_test_set(store, tmp_path):
    tree = {name: content for name, content in hub().items() if "train" in name}
    with pytest.raises(InputError, match="no labelled test set"):
        prepare(store, "cifar100", write(tmp_path / "source", tree))


@pytest.mark.slow
def test_the_real_cifar100_keeps_its_rows_in_order(store, reference):
    source = reference / "data/cifar100"
    prepared = prepare(store, "cifar100", source)
    assert prepared.manifest.counts == {"train": [500] * 100, "test": [100] * 100}
    assert prepared.manifest.fingerprint == "6169dcfb946ad795"
    files = sorted(source.glob("train-*.parquet"))
    labels = [label for file in files for label in pq.read_table(file, columns=["fine_label"])[0].to_pylist()]
    assert prepared.table("train")["label"].to_pylist() == labels
    last = pq.read_table(files[-1])["img"][-1]["bytes"].as_py()
    assert np.array_equal(prepared.pixels("train")[-1], np.asarray(Image.open(io.BytesIO(last))))
