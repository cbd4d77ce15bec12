"""The `backbone` section, and what the store says about prepared weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, TypedDict

from clsweep.errors import SettingError, StoreError
from clsweep.settings import Settings, setting
from clsweep.store import sources
from clsweep.store.files import Store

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

    def companions(self) -> list[tuple[object, str]]:
        """What is read beside `source`, each with the origin under which the store remembers its state."""
        name, paths = Path(self.name), []
        if self.source.endswith(".json"):  # an index of shards, or config.json
            paths.append(Path(self.source).parent)
        if name.is_absolute() and (self.weights or name.is_file()):
            paths += [(name.parent if name.is_file() else name) / file for file in _CONFIGURATION]
        return [([self.origin(), str(path)], str(path)) for path in paths]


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
    #: Whether `train.normalize` defaults to `mean` and `std`. It does for what the first release refused to load.
    prefers_own_statistics: bool = False
    #: None for a ViT whose blocks can be edited.
    network: NetworkFacts | None = None

    @classmethod
    def find(cls, store: Store, settings: BackboneSettings) -> Self | None:
        for origin, path in settings.companions():
            pointer = sources.Pointer.read(store, "backbones", origin)
            if pointer is not None and not pointer.holds_for("backbones", path):
                return None
        record = sources.find_manifest(store, "backbones", settings.origin(), settings.source)
        return None if record is None else cls(**record)

    @classmethod
    def read(cls, store: Store, fingerprint: str) -> Self:
        record = sources.read_manifest(store, "backbones", fingerprint)
        if record is None:
            raise StoreError(f"{store} holds no backbone with the fingerprint {fingerprint}.")
        return cls(**record)

    def publish(self, store: Store, settings: BackboneSettings, notes: Sequence[str] = ()) -> None:
        # Without the keys that are at their defaults, the first release still reads a plain ViT's manifest.
        manifest = {key: value for key, value in asdict(self).items() if value is not None and value is not False}
        sources.publish_manifest(store, "backbones", settings.origin(), settings.source, manifest, notes)
        for origin, path in settings.companions():
            sources.publish_manifest(store, "backbones", origin, path, manifest)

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
