"""The commands behind the manual's figures on frozen features, on twenty tiny classes."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

from benchmarks import published, reuse
from clsweep.check.synthetic import SIDE

pytestmark = pytest.mark.slow

CLASSES, TESTED = 20, 3


@pytest.fixture(scope="module")
def overrides(world, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for label, colour in enumerate(random.integers(40, 216, size=(CLASSES, 3))):
        for split, count in (("train", 50), ("test", TESTED)):
            (own := folder / split / f"class{label:02}").mkdir(parents=True)
            for number in range(count):
                pixels = colour + random.integers(-40, 40, size=(SIDE, SIDE, 3))
                Image.fromarray(pixels.astype("uint8")).save(own / f"{number}.png")
    settings = world.base | {"dataset.source": str(folder)}
    return [f"--set={key}={value}" for key, value in settings.items()]


@pytest.fixture
def figures(overrides, store, monkeypatch, capsys):
    def of(benchmark, *arguments):
        monkeypatch.setattr(sys, "argv", ["", "--json", "--store", str(store.local_path()), *overrides, *arguments])
        capsys.readouterr()
        benchmark.main()
        return json.loads(capsys.readouterr().out)

    return of


def test_a_prefix_of_the_class_order_encodes_only_its_classes_and_starts_the_whole_curve(figures, store):
    def curve(share):
        points = {name: each for name, each in figures(published, "--classes", share).items() if "classes" in name}
        return points, len(list(store.local_path().glob("features/*/train-*")))

    (half, encoded_by_half), (whole, encoded) = curve("50"), curve("100")
    assert (encoded_by_half, encoded) == (CLASSES // 2, CLASSES)
    assert list(half.items()) == list(whole.items())[: CLASSES // 2]
    assert f" of {CLASSES * TESTED}, " in whole[f"{CLASSES} classes"]


def test_the_run_that_is_timed_reads_the_features_that_the_published_row_stored(figures, store):
    figures(published, "--classes", "100")
    stored = {path: path.stat().st_mtime_ns for path in store.local_path().glob("features/*/*")}
    timed = figures(reuse, "--cases", "simplecil")
    assert {path: path.stat().st_mtime_ns for path in store.local_path().glob("features/*/*")} == stored
    assert len(list(store.local_path().glob("results/*.json"))) == 2
    assert 0 < timed["simplecil"]["share of itself and the features"] < 1
