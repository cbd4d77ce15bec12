"""The `backbone` section, and what the store says about prepared weights."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self, TypedDict

from clsweep.errors import SettingError, StoreError
from clsweep.settings import Settings, setting
from clsweep.store import sources, stamps
from clsweep.store.files import Record, Store
from clsweep.store.origins import Source, SourcePart, is_local

DEFAULT_BACKBONE = "google/vit-base-patch16-224-in21k"
_CONFIGURATION = ("config.json", "preprocessor_config.json")


class BackboneSettings(Settings):
    """A pretrained ViT, or any timm model for a learner that needs only features."""

    name: str = setting(DEFAULT_BACKBONE, "a timm model by full tag, a Hugging Face model, or a folder that holds one")
    weights: str | None = setting(None, "a local file or folder of weights for the architecture in `name`", path=True)
    checkpoint_key: str | None = setting(None, "the ViT to take from a checkpoint, such as teacher", neutral=None)
    image_size: int = setting(224, "side of the input, a multiple of the patch size", ge=1, le=2048)

    def check(self) -> None:
        if self.weights and "://" in self.weights:
            raise SettingError("backbone.weights", "it takes a local path. Download the file first.")

    def origin(self) -> dict[str, Any]:
        chosen = {"checkpoint_key": self.checkpoint_key} if self.checkpoint_key else {}
        return {"name": self.name, "weights": self.weights, **chosen}

    @property
    def source(self) -> str:
        return self.weights or self.name

    def inert(self) -> set[str]:
        return set(self.origin())  # the fingerprint stands for them

    @property
    def repository(self) -> str | None:
        """The name, if it is that of a repository in the Hugging Face hub, other than timm's own."""
        is_a_place = is_local(self.name) or "://" in self.name
        return self.name if not is_a_place and "/" in self.name.removeprefix("timm/") else None

    def as_source(self) -> Source:
        paths = {
            key: place for key, place in (("weights", self.weights), ("name", self.name)) if place and is_local(place)
        }
        parts, texts = {}, {}
        if is_local(self.source):
            is_an_index = self.source.endswith(".json")  # of shards; or config.json
            place = Path(self.source).parent if is_an_index else model_folder(Path(self.source))
            parts["weights"] = SourcePart(str(place), stamps.is_weights)
            texts = {path.name: path for path in place.glob("*.index.json")}
            texts |= {f"weights/{name}": _folder_of(self.source) / name for name in _CONFIGURATION if self.weights}
        elif self.repository and self.name != DEFAULT_BACKBONE:  # which, like timm's tags, was published once
            parts["weights"] = SourcePart(self.name, form="hub")
        if is_local(self.name):
            parts["config.json"] = SourcePart(str(_folder_of(self.name) / "config.json"), form="text")
            texts |= {name: _folder_of(self.name) / name for name in _CONFIGURATION}
        parts |= {name: SourcePart(str(path), form="text") for name, path in texts.items() if path.is_file()}
        return Source("backbones", self.origin(), parts, paths, is_remote=not is_local(self.source))


def model_folder(folder: Path) -> Path:
    """A model's top folder in a hub cache stands for its latest snapshot."""
    revision = folder / "refs/main"
    return folder / "snapshots" / revision.read_text().strip() if revision.is_file() else folder


def _folder_of(model: str) -> Path:
    path = Path(model)
    is_a_file = path.is_file() or (not path.exists() and model.endswith((*stamps.WEIGHTS_SUFFIXES, ".json")))
    return path.parent if is_a_file else model_folder(path)


class NetworkFacts(TypedDict):
    """What planning must know of a backbone that only gives features."""

    uneditable_because: str
    #: The image side that it was made for, whether it takes no other, and the smallest that it was seen to take.
    side: int
    is_side_fixed: bool
    smallest_side: int
    #: For one image of `side` pixels.
    flops: int
    layers: int
    weights: int


@dataclass(frozen=True)
class Weights:
    #: A hash of the architecture, the normalisation and every tensor.
    fingerprint: str
    sha256: str
    #: `timm.create_model` takes these two.
    architecture: str
    arguments: dict[str, Any]
    mean: list[float]
    std: list[float]
    patch_size: int
    width: int
    depth: int
    #: None for a ViT whose blocks can be edited.
    network: NetworkFacts | None = None

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**{each.name: record[each.name] for each in fields(cls) if each.name in record})

    @classmethod
    def find(cls, store: Store, settings: BackboneSettings) -> Self | None:
        record = sources.find_manifest(store, settings.as_source())
        return None if record is None else cls.from_record(record)

    @classmethod
    def read(cls, store: Store, fingerprint: str) -> Self:
        record = sources.read_manifest(store, "backbones", fingerprint)
        if record is None:
            raise StoreError(f"{store} holds no backbone with the fingerprint {fingerprint}.")
        return cls.from_record(record)

    def publish(self, store: Store, settings: BackboneSettings, pointer: sources.SourceRecord) -> None:
        manifest = {key: value for key, value in asdict(self).items() if value is not None}
        sources.publish_manifest(store, settings.as_source(), manifest, pointer)

    @property
    def path(self) -> str:
        return f"{sources.folder_of('backbones', self.fingerprint)}/{self.sha256[:16]}.safetensors"

    def check_size(self, image_size: int) -> None:
        if self.network is not None:
            side, smallest = self.network["side"], self.network["smallest_side"]
            if self.network["is_side_fixed"] and image_size != side:
                raise SettingError("backbone.image_size", f"{self.architecture} takes only images of {side} pixels.")
            if image_size < smallest:
                raise SettingError("backbone.image_size", f"{self.architecture} needs at least {smallest} pixels.")
        elif image_size % self.patch_size:
            nearest = max(1, round(image_size / self.patch_size)) * self.patch_size
            cause = f"{image_size} is not a multiple of the patch size, {self.patch_size}. The nearest is {nearest}."
            raise SettingError("backbone.image_size", cause)
