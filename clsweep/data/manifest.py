"""What the store says about a prepared data set.

A shard is a Parquet file with two columns: `pixels`, the raw bytes of a side × side × 3 RGB image, and `label`.
Data with domains has a third, `domain`.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Literal, Self

from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError, StoreError
from clsweep.store import sources
from clsweep.store.files import Record, Store

if TYPE_CHECKING:
    from clsweep.data.notes import Notes

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Shard:
    file: str
    rows: int
    sha256: str


@dataclass(frozen=True)
class Manifest:
    name: str
    #: A hash of the class names, and of every label and pixel in order; of the domains likewise; of nothing else.
    fingerprint: str
    side: int
    class_names: list[str]
    #: Images of each class, by split.
    counts: dict[str, list[int]]
    shards: dict[str, list[Shard]]
    #: For each depth of image above 8 bits that the source had, the values that became black and white.
    levels: dict[str, list[float]] = field(default_factory=dict)
    #: Empty without domains. A domain may have images in only one split.
    domain_names: list[str] = field(default_factory=list)
    #: Images of each domain and class, by split. Empty without domains.
    domain_counts: dict[str, list[list[int]]] = field(default_factory=dict)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        shards = {split: [Shard(**shard) for shard in listed] for split, listed in record["shards"].items()}
        known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
        return cls(**{**known, "shards": shards})

    @classmethod
    def find(cls, store: Store, settings: DatasetSettings) -> Self | None:
        record = sources.find_manifest(store, settings.as_source())
        return None if record is None else cls.from_record(record)

    @classmethod
    def read(cls, store: Store, fingerprint: str) -> Self:
        record = sources.read_manifest(store, "datasets", fingerprint)
        if record is None:
            raise StoreError(f"{store} holds no data set with the fingerprint {fingerprint}.")
        return cls.from_record(record)

    def publish(self, store: Store, settings: DatasetSettings, notes: "Notes") -> None:
        record = {key: value for key, value in asdict(self).items() if value not in ({}, [])}
        sources.publish_manifest(store, settings.as_source(), record, notes.pointer_to(self.fingerprint))

    def path_of(self, shard: Shard) -> str:
        return f"{sources.folder_of('datasets', self.fingerprint)}/{shard.file}"

    def has_shards(self, store: Store) -> bool:
        """A copy of a store may have the manifest alone."""
        wanted = {shard.file for shards in self.shards.values() for shard in shards}
        return wanted <= set(store.names(sources.folder_of("datasets", self.fingerprint)))

    def kept_counts(self, settings: DatasetSettings, split: Split) -> list[int]:
        """Images of each class once the settings have taken their subset."""
        return [sum(counts) for counts in zip(*self.kept_domain_counts(settings, split), strict=True)]

    def kept_domain_counts(self, settings: DatasetSettings, split: Split) -> list[list[int]]:
        """The same for each domain. Data without domains counts as one."""
        if (settings.classes or 0) > len(self.class_names):
            raise SettingError("dataset.classes", f"{self.name} has only {len(self.class_names)} classes.")
        limit = settings.train_per_class if split == "train" else settings.test_per_class
        domains = self.domain_counts[split] if self.domain_names else [self.counts[split]]
        return [[min(count, limit or count) for count in counts[: settings.classes]] for counts in domains]
