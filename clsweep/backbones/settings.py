"""The `backbone` section, and what the store says about prepared weights."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from clsweep.errors import SettingError, StoreError
from clsweep.settings import Settings, setting
from clsweep.store import sources
from clsweep.store.files import Store

DEFAULT_BACKBONE = "google/vit-base-patch16-224-in21k"


class BackboneSettings(Settings):
    """A pretrained ViT."""

    name: str = setting(DEFAULT_BACKBONE, "a timm ViT by full tag, a Hugging Face model, or a folder that holds one")
    weights: str | None = setting(None, "a local weights file for the timm architecture in `name`", path=True)
    image_size: int = setting(224, "side of the input, a multiple of the patch size", ge=1, le=2048)

    def origin(self) -> dict[str, Any]:
        return {"name": self.name, "weights": self.weights}

    @property
    def source(self) -> str:
        return self.weights or self.name

    def inert(self) -> set[str]:
        return set(self.origin())  # the fingerprint stands for them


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

    @classmethod
    def find(cls, store: Store, settings: BackboneSettings) -> Self | None:
        record = sources.find_manifest(store, "backbones", settings.origin(), settings.source)
        return None if record is None else cls(**record)

    @classmethod
    def read(cls, store: Store, fingerprint: str) -> Self:
        record = sources.read_manifest(store, "backbones", fingerprint)
        if record is None:
            raise StoreError(f"{store} holds no backbone with the fingerprint {fingerprint}.")
        return cls(**record)

    def publish(self, store: Store, settings: BackboneSettings) -> None:
        sources.publish_manifest(store, "backbones", settings.origin(), settings.source, asdict(self))

    @property
    def path(self) -> str:
        return f"{sources.folder_of('backbones', self.fingerprint)}/{self.sha256[:16]}.safetensors"

    def check_size(self, image_size: int) -> None:
        if image_size % self.patch_size:
            nearest = max(1, round(image_size / self.patch_size)) * self.patch_size
            cause = f"{image_size} is not a multiple of the patch size, {self.patch_size}. The nearest is {nearest}."
            raise SettingError("backbone.image_size", cause)
