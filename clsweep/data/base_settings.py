"""The keys and the facts that all data sets have."""

from dataclasses import MISSING
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from clsweep.errors import InputError, SettingError
from clsweep.plugins.code import code_of
from clsweep.settings import Settings, setting
from clsweep.store import stamps
from clsweep.store.origins import Source, SourcePart, is_local

if TYPE_CHECKING:
    from clsweep.data.io.workspace import Workspace
    from clsweep.data.raw import RawDataset

Colour = tuple[float, float, float]

_SUBSET_KEYS = ("classes", "train_per_class", "test_per_class")


class Download(NamedTuple):
    url: str
    md5: str


class DatasetSettings(Settings):
    name: str
    source: str | None = setting(None, "a path or URL to read in place of the download", path=True)
    classes: int | None = setting(None, "keep the first N classes", ge=2)
    train_per_class: int | None = setting(None, "keep the first N training images of each class, in each domain", ge=1)
    test_per_class: int | None = setting(None, "keep the first N test images of each class, in each domain", ge=1)

    #: What is read when there is no `source`.
    download: ClassVar[Download | None] = None
    #: The other files to download, if it is published in several.
    further_downloads: ClassVar[tuple[Download, ...]] = ()
    needs_a_source: ClassVar[bool] = True
    #: Classes, and about how many training and test images each has: for estimates before the data is prepared.
    usual_size: ClassVar[tuple[int, int, int] | None] = None
    #: The training domains in the field's order, if they are known. `usual_size` counts all domains together.
    usual_domains: ClassVar[tuple[str, ...]] = ()
    #: Mean and deviation, for `train.normalize: dataset`.
    statistics: ClassVar[tuple[Colour, Colour]] = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    autoaugment_policy: ClassVar[Literal["cifar10", "imagenet"]] = "imagenet"
    #: The central share of the stored image's side that is used, unless crops are drawn at random.
    view: ClassVar[float] = 1.0
    #: Defaults for the `train` section, above those of the scenario and the learner.
    train_defaults: ClassVar[dict[str, Any]] = {}

    def stored_side(self) -> int:
        """The side of the square images in the shards."""
        raise NotImplementedError

    def read_source(self, workspace: "Workspace") -> "RawDataset":
        raise InputError(f"{type(self).__name__} has no reader. Make it a subclass of OwnDataset.")

    def usual_subset(self) -> tuple[int, int, int] | None:
        """`usual_size` once the keys have taken their subset."""
        if self.usual_size is None:
            return None
        (classes, train, test), domains = self.usual_size, len(self.usual_domains) or 1
        train, test = (
            min(train, domains * (self.train_per_class or train)),
            min(test, domains * (self.test_per_class or test)),
        )
        return self.classes or classes, train, test

    def check(self) -> None:
        if self.source == "" or (self.source is None and self.download is None and self.needs_a_source):
            raise SettingError("dataset.source", f"{self.name} needs the path or URL of its images.")

    def origin(self) -> dict[str, Any]:
        """The keys that decide what is prepared. The rest only select from it."""
        neutral = {key: field.metadata.get("neutral", MISSING) for key, field in self.fields().items()}
        keys = {key: value for key, value in self.values().items() if key not in _SUBSET_KEYS and value != neutral[key]}
        return keys | {"name": code.identity} if (code := code_of(type(self))) else keys

    def as_source(self) -> Source:
        places = self._places()
        paths = {key: place for key, place in places.items() if is_local(place)}
        is_remote = (self.source is None and self.download is not None) or any("://" in at for at in places.values())
        code = code_of(type(self))
        return Source("datasets", self.origin(), self._parts(), paths, is_remote, code.name if code else None)

    def _places(self) -> dict[str, str]:
        """The paths and URLs that it names, by key."""
        keys = (key for key, field in self.fields().items() if field.metadata.get("path"))
        return {key: place for key in keys if isinstance(place := self.values()[key], str)}

    def _parts(self) -> dict[str, SourcePart]:
        return {"source": SourcePart(self.source, stamps.is_data)} if self.source else {}

    def inert(self) -> set[str]:
        # The fingerprint stands for whatever these gave.
        return set(self.origin()) - {"name"}


class FromFiles(DatasetSettings):
    train_split: Literal["auto"] | str = setting(
        "auto", "the name of the source's training split; + and * join several", neutral="auto"
    )
    test_split: Literal["auto", "none"] | str = setting(
        "auto", "the name of the source's test split; none uses no split of the source for testing", neutral="auto"
    )
    skip_unreadable: bool = setting(False, "leave out unreadable images and links, with a note", neutral=False)
