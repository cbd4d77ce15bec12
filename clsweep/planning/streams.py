"""What a plan knows of its runs' data, for the questions that it asks their scenarios."""

import functools
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings, ImageNetR, OwnDomains, OwnFolder, OwnList
from clsweep.runs.run import Run, dataset_info
from clsweep.scenarios.base import DatasetInfo, StreamLength, held_out
from clsweep.store.files import Store
from clsweep.store.stamps import local_path
from clsweep.store.walk import walk


class Streams:
    def __init__(self, store: Store, manifest_of: Callable[[DatasetSettings], Manifest | None]) -> None:
        self._store, self._manifest_of = store, manifest_of
        self.data, self._upper_bound = functools.cache(self._data), functools.cache(_upper_bound)

    def check(self, run: Run) -> None:
        if (data := self.data(run.dataset)).is_prepared:
            run.check_stream(data)

    def length(self, run: Run, enough: int) -> StreamLength | None:
        """None if too little is known of the data. Files are counted only until there are `enough`."""
        dataset, data = run.dataset, self.data(run.dataset)
        is_uneven = isinstance(dataset, ImageNetR) and dataset.classes  # its first classes are not average ones
        if not data.is_prepared and (dataset.source is not None or is_uneven):
            data = DatasetInfo()
        return run.scenario.stream_length(data, run.validation) or self._upper_bound(dataset, run.validation, enough)

    def _data(self, dataset: DatasetSettings) -> DatasetInfo:
        data = dataset_info(dataset, manifest := self._manifest_of(dataset))
        if manifest is None or not manifest.has_shards(self._store):
            return data

        @functools.cache
        def read_labels() -> dict[int, int]:
            from clsweep.data.images import Images

            images = Images.load(self._store, manifest, dataset, "train")
            return dict(zip(images.index_N.tolist(), images.labels_N.tolist(), strict=True))

        return replace(data, read_labels=read_labels)


def _upper_bound(dataset: DatasetSettings, validation: float, enough: int) -> StreamLength | None:
    if dataset.usual_domains or isinstance(dataset, OwnDomains | OwnList):
        return None  # the limit holds in each domain, and those are not counted yet
    limit = dataset.train_per_class
    bounds = [(limit - held_out(limit, validation)) * dataset.classes] if limit and dataset.classes else []
    if isinstance(dataset, OwnFolder) and (top := local_path(dataset.source)) and top.is_dir():
        files = (entry for entry in walk(top) if entry.kind == "file" and len(entry.parts) > 1)
        bounds += filter(None, [sum(1 for _ in islice(files, enough))])
    return StreamLength(min(bounds), min(bounds)) if bounds else None
