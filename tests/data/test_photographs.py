"""The published data sets of photographs, on miniature copies of their layouts."""

import hashlib
import io

import fsspec
import numpy as np
import pytest
from scipy.io import savemat

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DomainNet, Download
from clsweep.errors import InputError
from tests.data.trees import grey, parquet, pets, prepare, renamed, shaded, tarred, write, zipped


@pytest.fixture
def read(store, tmp_path):
    """Prepares a tree as a folder, or bytes as an archive."""

    def read(name, content, **keys):
        source = tmp_path / f"source{len(list(tmp_path.iterdir()))}"
        source.write_bytes(content) if isinstance(content, bytes) else write(source, content)
        return prepare(store, name, source, **keys)

    return read


def lines(*texts):
    return "".join(f"{text}\n" for text in texts).encode()


def without(tree, word):
    return {name: content for name, content in tree.items() if word not in name}


def only(tree, word):
    return {name: content for name, content in tree.items() if word in name}


def matlab(**variables):
    """A dict of columns becomes an array of structs."""
    for name, value in variables.items():
        is_a_table = isinstance(value, dict)
        rows = list(zip(*value.values(), strict=True)) if is_a_table else value
        variables[name] = np.array(rows, [(field, object) for field in value] if is_a_table else object)
    savemat(buffer := io.BytesIO(), variables)
    return buffer.getvalue()


CUB = shaded({"CUB_200_2011/images/001.Tern": (1, 2, 3), "CUB_200_2011/images/002.Auk": (4, 5)}) | {
    "CUB_200_2011/images.txt": lines(*(f"{n} {'001.Tern' if n < 4 else '002.Auk'}/{n}.png" for n in (3, 1, 2, 4, 5))),
    "CUB_200_2011/train_test_split.txt": lines("1 0", "2 1", "3 1", "4 1", "5 0"),
    "CUB_200_2011/parts/parts.txt": lines("1 back"),
    "attributes.txt": lines("1 has_bill_shape"),
}


def test_cub_has_its_official_split_in_every_form(read):
    result, archive = read("cub200", CUB), tarred(CUB, "gz")
    assert result.rows == {
        "train": [("001.Tern", 2), ("001.Tern", 3), ("002.Auk", 4)],
        "test": [("001.Tern", 1), ("002.Auk", 5)],
    }
    assert result.notes.startswith("It has 2 classes where cub200 has 200") and "\n" not in result.notes
    folders = shaded({"train/001.Tern": (2, 3), "train/002.Auk": (4,), "test/001.Tern": (1,), "test/002.Auk": (5,)})
    forms = [archive, {"CUB_200_2011.tgz": archive}, CUB | {"CUB_200_2011.tgz": b"unread"}, zipped(folders)]
    assert {read("cub200", form).manifest.fingerprint for form in forms} == {result.manifest.fingerprint}


def test_a_missing_image_is_refused_or_skipped_and_an_unlisted_one_is_noted(read):
    tree = renamed(CUB, "/3.png", "/9.png")
    with pytest.raises(InputError, match=r"1 listed image cannot be found: '001.Tern/3.png' in .*images.txt"):
        read("cub200", tree)
    result = read("cub200", tree, skip_unreadable=True)
    assert result.manifest.counts["train"] == [1, 1]
    assert "001.Tern/3.png" in result.notes and "in no list: 'CUB_200_2011/images/001.Tern/9.png'" in result.notes


MODELS = ["Ram C/V 2012", "Acura RL 2012"]
CARS = {
    "cars_train/00001.png": grey(1),
    "cars_train/00002.png": grey(2),
    "cars_test/00001.png": grey(3),
    "cars_test/00002.png": grey(4),
    "devkit/cars_meta.mat": matlab(class_names=MODELS),
    "devkit/cars_train_annos.mat": matlab(annotations={"class": [2, 1], "fname": ["00001.png", "00002.png"]}),
    "cars_test_annos_withlabels.mat": matlab(annotations={"class": [1, 2], "fname": ["00001.png", "00002.png"]}),
}


def test_both_official_layouts_of_the_cars_agree(read):
    result = read("stanford_cars", CARS)
    assert result.manifest.class_names == MODELS
    assert result.rows == {"train": [(MODELS[1], 1), (MODELS[0], 2)], "test": [(MODELS[1], 4), (MODELS[0], 3)]}
    packed = {f"{name}.tgz": tarred(only(CARS, f"{name}/"), "gz") for name in ("cars_train", "cars_test")}
    packed |= {"car_devkit.tgz": tarred(only(CARS, "devkit"), "gz")} | only(CARS, "withlabels")
    paths = [f"car_ims/{shade}.png" for shade in (1, 2, 3, 4)]
    table = {"relative_im_path": paths, "class": [2, 1, 1, 2], "test": [0, 0, 1, 1]}
    together = shaded({"car_ims": (1, 2, 3, 4)}) | {"cars_annos.mat": matlab(annotations=table, class_names=MODELS)}
    assert [read("stanford_cars", form).manifest for form in (packed, together)] == [result.manifest] * 2
    assert read("stanford_cars", pets("cars/")).manifest.counts == {"train": [2, 2], "test": [1, 1]}


def test_imagenet_a_keeps_given_folders_and_says_when_it_cuts_its_own(read):
    official = shaded({"imagenet-a/n01": range(1, 11), "imagenet-a/n02": (11, 12, 13)}) | {"imagenet-a/README.txt": b""}
    result = read("imagenet_a", tarred(official))
    assert result.rows["test"] == [("n01", 4), ("n01", 9), ("n02", 13)]  # 10.png sorts second
    assert "no published split" in result.notes and "README" not in result.notes
    given = read("imagenet_a", zipped(pets("imagenet-a/")))
    assert given.rows["test"] == [("cat", 5), ("dog", 6)] and "published split" not in given.notes


WNIDS = [f"n{number:08}" for number in range(1000)]
VALIDATION = {f"ILSVRC2012_val_{1000 - rank:08}.JPEG": wnid for rank, wnid in enumerate(WNIDS)}
SHADES = [grey(shade) for shade in range(251)]
TRAIN = {f"train/{wnid}/{wnid}_1.JPEG": SHADES[rank % 251] for rank, wnid in enumerate(WNIDS)}
FLAT = {name: SHADES[rank % 241] for rank, name in enumerate(VALIDATION)}
SORTED = {f"val/{VALIDATION[name]}/{name}": content for name, content in FLAT.items()}


@pytest.mark.slow
def test_imagenet100_is_the_same_hundred_from_every_form(read):
    result = read("imagenet100", zipped(TRAIN | SORTED))
    ranks = [int(name[1:]) for name in result.manifest.class_names]
    assert len(ranks) == 100 and ranks[:5] == [7, 11, 14, 44, 54]  # as in FOSTER's list, which PyCIL refers to
    assert result.rows["test"] == [(WNIDS[rank], rank % 241) for rank in ranks] and not result.notes
    kept = set(result.manifest.class_names)
    classes = {
        f"{wnid}.tar": tarred({f"{wnid}_1.JPEG": TRAIN[f"train/{wnid}/{wnid}_1.JPEG"]}) if wnid in kept else b"unread"
        for wnid in WNIDS
    }
    devkit = {
        "devkit/data/meta.mat": matlab(synsets={"ILSVRC2012_ID": range(1000, 0, -1), "WNID": WNIDS}),
        "devkit/data/ILSVRC2012_validation_ground_truth.txt": lines(*range(1, 1001)),
    }
    official = {
        "ILSVRC2012_img_train.tar": tarred(classes),
        "ILSVRC2012_img_val.tar": zipped(FLAT),
        "ILSVRC2012_devkit_t12.tar.gz": tarred(devkit, "gz"),
    }
    table = lines("ImageId,PredictionString", *(f"{name[:-5]},{wnid} 1 2 3 4 " for name, wnid in VALIDATION.items()))
    kaggle = TRAIN | renamed(FLAT, "ILS", "val/ILS") | {"LOC_val_solution.csv": table}
    hundred = {name: content for name, content in (TRAIN | SORTED).items() if name.split("/")[1] in kept}
    for form in (official, zipped(official | TRAIN | SORTED), zipped(kaggle), zipped(hundred)):
        assert read("imagenet100", form).manifest == result.manifest


def test_imagenet100_takes_the_first_classes_on_request_but_only_of_all(read):
    assert read("imagenet100", zipped(TRAIN | SORTED), subset="first").manifest.class_names == WNIDS[:100]
    with pytest.raises(InputError, match="names such as n01440764"):
        read("imagenet100", zipped(renamed(TRAIN | SORTED, "/n", "/bird")))
    with pytest.raises(InputError, match="It has 2 classes"):
        read("imagenet100", pets(), subset="first")
    two_of_all = parquet([1, 2], WNIDS, label=[0, 999])
    assert len(read("imagenet100", {"train.parquet": two_of_all, "val.parquet": two_of_all}).rows["train"]) == 2


DOMAINNET = shaded({"clipart/train": (1, 2), "clipart/The_Mona_Lisa": (3, 4), "real/train": (5, 6)}) | {
    "clipart_train.txt": lines("clipart/train/2.png 0", "clipart/The_Mona_Lisa/3.png 1"),
    "clipart_test.txt": lines("clipart/train/1.png 0", "clipart/The_Mona_Lisa/4.png 1"),
    "real_train.txt": lines("real/train/5.png 0"),
    "real_test.txt": lines("real/train/6.png 0"),
}
DOMAINNET_PACKED = only(DOMAINNET, ".txt") | {f"{d}.zip": zipped(only(DOMAINNET, f"{d}/")) for d in ("clipart", "real")}


def test_domainnet_follows_its_lists(read):
    result = read("domainnet", DOMAINNET)
    assert result.manifest.class_names == ["train", "The_Mona_Lisa"]
    assert result.domain_rows == {
        "train": [("clipart", "The_Mona_Lisa", 3), ("clipart", "train", 2), ("real", "train", 5)],
        "test": [("clipart", "The_Mona_Lisa", 4), ("clipart", "train", 1), ("real", "train", 6)],
    }
    assert "lacks the domains 'infograph', 'painting', 'quickdraw', 'sketch'" in result.notes
    for form in (
        DOMAINNET_PACKED,
        DOMAINNET_PACKED | only(DOMAINNET, "real/"),
        renamed(DOMAINNET, "real_", "txt/real_"),
    ):
        assert read("domainnet", form).manifest == result.manifest
    relabelled = read("domainnet", DOMAINNET | {"real_test.txt": lines("real/train/6.png 1")})
    assert relabelled.domain_rows["test"][-1] == ("real", "The_Mona_Lisa", 6)
    assert read("domainnet", pets("real/") | pets("sketch/")).manifest.domain_counts["test"] == [[1, 1], [1, 1]]


@pytest.mark.parametrize("changed", ["real_test.txt", "real.zip"])
def test_a_changed_list_or_archive_is_prepared_again(store, tmp_path, changed):
    source = write(tmp_path / "source", DOMAINNET_PACKED)
    manifest, settings = (
        prepare(store, "domainnet", source).manifest,
        DomainNet(name="domainnet", source=str(source), side=4),
    )
    write(source, {"log.txt": b"started"})
    assert Manifest.find(store, settings) == manifest
    write(source, {changed: b"other"})
    assert Manifest.find(store, settings) is None


def test_a_download_of_several_files_checks_each(store, read, monkeypatch):
    downloads = []
    for name, content in DOMAINNET_PACKED.items():
        fsspec.filesystem("memory").pipe(f"/domainnet/{name}", content)
        downloads.append(Download(f"memory://domainnet/{name}", hashlib.md5(content).hexdigest()))
    monkeypatch.setattr(DomainNet, "download", downloads[0])
    monkeypatch.setattr(DomainNet, "further_downloads", tuple(downloads[1:]))
    assert prepare(store, "domainnet").manifest == read("domainnet", DOMAINNET).manifest
    fsspec.filesystem("memory").pipe("/domainnet/real_test.txt", b"other")
    with pytest.raises(InputError, match=r"real_test\.txt: The download has the md5"):
        prepare(store, "domainnet")


CORE50 = shaded({f"core50_128x128/s{s}/o{o}": (10 * s + o,) for s in range(1, 12) for o in (2, 10)})


def test_core50_is_tested_on_three_settings_and_counts_in_order(read):
    result = read("core50", zipped(CORE50))
    assert result.manifest.class_names == ["o2", "o10"]
    assert result.manifest.domain_names == ["s1", "s2", "s4", "s5", "s6", "s8", "s9", "s11", "s3", "s7", "s10"]
    assert result.manifest.domain_counts == {"train": [[1, 1]] * 8 + [[0, 0]] * 3, "test": [[0, 0]] * 8 + [[1, 1]] * 3}
    for rows in result.domain_rows.values():
        assert all(shade == 10 * int(domain[1:]) + int(name[1:]) for domain, name, shade in rows)
    assert "test set lacks 's7'" in read("core50", without(CORE50, "s7")).notes


@pytest.mark.parametrize(
    ("name", "tree", "cause"),
    [
        ("cub200", without(CUB, "split"), "lacks train_test_split.txt"),
        ("cub200", CUB | {"CUB_200_2011/train_test_split.txt": lines("1 0")}, "no split for 001.Tern/3.png"),
        ("cub200", CUB | {"CUB_200_2011/train_test_split.txt": lines("1 2")}, "'1 2' of .* is not"),
        ("cub200", {"CUB_200_2011.tgz": tarred(CUB, "gz")[:200]}, "CUB_200_2011.tgz: Cannot read"),
        ("cub200", only(CUB, ".png"), "no labelled test set"),
        ("stanford_cars", without(CARS, "withlabels"), "lacks cars_test_annos_withlabels.mat"),
        ("stanford_cars", CARS | {"devkit/cars_meta.mat": b"<html>"}, "Cannot read devkit/cars_meta.mat"),
        ("stanford_cars", CARS | {"devkit/cars_meta.mat": matlab(class_names=["a"])}, "label 2, which names no"),
        ("stanford_cars", CARS | {"devkit/cars_train_annos.mat": matlab(annotations={"fname": "a"})}, "have no class"),
        ("imagenet100", only(TRAIN, "n0000000") | only(FLAT, "val_0000000"), "Put ILSVRC2012_devkit"),
        ("domainnet", without(DOMAINNET, "real_test"), "lacks real_test.txt"),
        ("domainnet", without(DOMAINNET, ".txt"), "lacks the lists"),
        ("domainnet", only(DOMAINNET, ".txt"), "no folder or zip"),
        ("domainnet", DOMAINNET | {"old/real_test.txt": b""}, "differ"),
        ("domainnet", DOMAINNET | renamed(only(DOMAINNET, "real/"), "real", "old/real"), "could be any of"),
        ("core50", CORE50 | renamed(CORE50, "128", "350"), "are the same frame"),
        ("core50", pets(), "no frame such as"),
    ],
)
def test_a_faulty_source_is_refused_with_the_cause(read, name, tree, cause):
    with pytest.raises(InputError, match=cause):
        read(name, tree)
