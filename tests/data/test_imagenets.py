"""Tiny-ImageNet and ImageNet-R."""

import pytest
import torch
from torchvision.datasets import ImageFolder

from clsweep.data.manifest import Manifest
from clsweep.data.settings import ImageNetR
from clsweep.errors import InputError
from tests.data.trees import parquet, png, prepare, tarred, write, zipped

TINY = {
    "wnids.txt": b"n02\r\nn01\r\n",
    "words.txt": b"n01\tcat\nn02\tdog\n",
    "train/n01/images/n01_0.JPEG": png(1),
    "train/n01/n01_boxes.txt": b"n01_0.JPEG\t0\t0\t63\t63\n",
    "train/n02/images/n02_0.JPEG": png(2),
    "test/images/test_0.JPEG": png(9),
}
ANNOTATIONS = {"val/val_annotations.txt": b"val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t52\t55\t57\t59\n"}
OFFICIAL = TINY | ANNOTATIONS | {"val/images/val_0.JPEG": png(4), "val/images/val_1.JPEG": png(3)}
TINY_ROWS = {"train": [("n01", 1), ("n02", 2)], "test": [("n01", 3), ("n02", 4)]}


def regrouped(pattern):
    return TINY | {f"{pattern.format('n02')}/val_0.JPEG": png(4), f"{pattern.format('n01')}/val_1.JPEG": png(3)}


def without(tree, word):
    return {name: content for name, content in tree.items() if word not in name}


HUB = {
    "data/train-00000-of-00001-1359597a978bc4fa.parquet": parquet([1, 2], ["n01", "n02"], label=[0, 1]),
    "data/valid-00000-of-00001-70d52db3c749a935.parquet": parquet([3, 4], ["n01", "n02"], label=[0, 1]),
}
TINY_FORMS = {
    "official": OFFICIAL,
    "regrouped": regrouped("val/{}"),
    "regrouped, with annotations": regrouped("val/{}/images") | ANNOTATIONS,
    "regrouped inside images": regrouped("val/images/{}"),
    "hub, with wnids": HUB | {"wnids.txt": TINY["wnids.txt"]},
}


@pytest.mark.parametrize("form", TINY_FORMS)
def test_tiny_imagenet_tests_on_val_and_numbers_classes_as_wnids_does(store, tmp_path, form):
    prepared = prepare(store, "tiny_imagenet", write(tmp_path / "source", TINY_FORMS[form]))
    assert (prepared.rows, prepared.manifest.class_names, prepared.manifest.side) == (TINY_ROWS, ["n02", "n01"], 64)


def test_tiny_imagenet_as_its_zip(store, tmp_path):
    write(tmp_path, {"t.zip": zipped({f"tiny-imagenet-200/{name}": content for name, content in OFFICIAL.items()})})
    assert prepare(store, "tiny_imagenet", tmp_path / "t.zip").rows == TINY_ROWS


@pytest.mark.parametrize("tree", [HUB, without(OFFICIAL, "wnids")], ids=["hub", "folders"])
def test_tiny_imagenet_without_wnids_keeps_the_order_of_its_source(store, tmp_path, tree):
    prepared = prepare(store, "tiny_imagenet", write(tmp_path / "source", tree))
    assert (prepared.rows, prepared.manifest.class_names) == (TINY_ROWS, ["n01", "n02"])


TINY_WRONG = {
    "lacks val/val_annotations.txt": without(OFFICIAL, "annotations"),
    "lists val_1.JPEG, which is missing": without(OFFICIAL, "val_1"),
    "no class for val/images/val_2.JPEG": OFFICIAL | {"val/images/val_2.JPEG": png(5)},
    "line 'val_0.JPEG'": OFFICIAL | {"val/val_annotations.txt": b"val_0.JPEG\n"},
    "list of classes lacks 'n01'": OFFICIAL | {"wnids.txt": b"n02\n"},
    "no labelled test set": TINY,
}


@pytest.mark.parametrize("cause", TINY_WRONG)
def test_a_wrong_tiny_imagenet_is_explained(store, tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        prepare(store, "tiny_imagenet", write(tmp_path / "source", TINY_WRONG[cause]))


RENDITIONS = {f"n0{shade % 2}/art_{shade}.jpg": png(shade) for shade in range(23)}
DIVIDED = {f"{'test' if row < 2 else 'train'}/{name}": file for row, (name, file) in enumerate(RENDITIONS.items())}


def test_the_si_blurry_split_is_a_seeded_random_split_of_an_image_folder(store, tmp_path):
    folder = ImageFolder(write(tmp_path / "imagenet-r", RENDITIONS))
    parts = torch.utils.data.random_split(folder, [18, 5], torch.Generator().manual_seed(0))
    train, test = ([(folder.classes[label], image.getpixel((0, 0))[0]) for image, label in part] for part in parts)
    archive = tarred({f"imagenet-r/{name}": file for name, file in (RENDITIONS | {"README.txt": b"-"}).items()})
    prepared = prepare(store, "imagenet_r", write(tmp_path, {"r.tar": archive}) / "r.tar")
    assert (prepared.rows, prepared.manifest.side) == ({"train": train, "test": test}, 256)
    divided_anew = prepare(store, "imagenet_r", write(tmp_path / "divided", DIVIDED), split="si_blurry")
    assert divided_anew.manifest.fingerprint == prepared.manifest.fingerprint


@pytest.mark.parametrize("split", ["auto", "folders"])
def test_imagenet_r_keeps_given_folders(store, tmp_path, split):
    prepared = prepare(store, "imagenet_r", write(tmp_path / "divided", DIVIDED), split=split)
    assert prepared.rows["test"] == [("n00", 0), ("n01", 1)]


def test_the_split_folders_needs_folders(store, tmp_path):
    with pytest.raises(InputError, match="no train and test folders"):
        prepare(store, "imagenet_r", write(tmp_path / "whole", RENDITIONS), split="folders")


@pytest.fixture
def listed(tmp_path):
    def keys(test):
        train = b"data/imagenet-r/n01/art_3.jpg 1\r\n\r\nn00\\art_2.jpg\r\n"
        write(tmp_path, {"train.txt": train, "test.txt": test})
        lists = {f"{split}_list": str(tmp_path / f"{split}.txt") for split in ("train", "test")}
        return {"name": "imagenet_r", "source": str(write(tmp_path / "whole", RENDITIONS)), **lists}

    return keys


def test_lists_choose_and_order_the_images_and_an_edit_is_noticed(store, listed, tmp_path):
    keys = listed(b"n00/art_0.jpg\nn01/art_1.jpg\n")
    prepared = prepare(store, **keys)
    assert prepared.rows == {"train": [("n01", 3), ("n00", 2)], "test": [("n00", 0), ("n01", 1)]}
    assert Manifest.find(store, ImageNetR(**keys)) == prepared.manifest
    write(tmp_path, {"test.txt": b"n00/art_10.jpg\nn01/art_1.jpg\n"})
    assert Manifest.find(store, ImageNetR(**keys)) is None


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (b"n00/art_99.jpg", "art_99.jpg, which is not among"),
        (b"n00/art_2.jpg", "train.txt has listed already"),
        (b"n00/art_0.jpg", "test split has no image of 'n01'"),
        (b"\xff\xfe\n\0", "test.txt is empty"),
    ],
)
def test_a_wrong_list_is_explained(store, listed, test, cause):
    with pytest.raises(InputError, match=cause):
        prepare(store, **listed(test))
