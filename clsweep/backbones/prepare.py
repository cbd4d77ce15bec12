"""A backbone's source becomes timm-named weights in the store. Nothing ever falls back to random weights."""

import hashlib
import json
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import save_file

from clsweep.backbones import conversion, files
from clsweep.backbones.checkpoints import backbone_of
from clsweep.backbones.files import Fetch, Tensors
from clsweep.backbones.kinds import Transformer, uneditable_because
from clsweep.backbones.load import empty_model, random_model
from clsweep.backbones.match import Mismatch, check_heads, matched, matched_network, trained_size
from clsweep.backbones.network import measure
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.errors import InputError, SettingError, first_line, suggest
from clsweep.store.cache import sha256
from clsweep.store.files import Store
from clsweep.store.origins import Reading
from clsweep.store.sources import SourceRecord

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class _Description:
    """All that a backbone is, but its tensors."""

    architecture: str
    arguments: dict[str, Any]
    mean: list[float]
    std: list[float]
    #: It changes nothing of the model, but stored fingerprints have it: DINOv2 with registers, from `transformers`.
    is_new_layout: bool = False

    def model(self) -> torch.nn.Module:
        """Empty if it is a ViT. Any other is run, to measure it."""
        with suppress(RuntimeError):  # a few architectures compute with their tensors as they are built
            if uneditable_because(model := empty_model(self.architecture, self.arguments)) is None:
                return model
        return random_model(self.architecture, self.arguments)


@dataclass(frozen=True)
class _Contents:
    tensors: Tensors
    #: The fields of `Weights` that describe the model.
    shape: dict[str, Any]
    notes: list[str]


def prepare_backbone(store: Store, settings: BackboneSettings) -> Weights:
    description, contents, pointer = _load(settings)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weights.safetensors")
        save_file(contents.tensors, file)
        weights = Weights(
            fingerprint=pointer.fingerprint,
            sha256=sha256(file),
            architecture=description.architecture,
            arguments=description.arguments,
            mean=description.mean,
            std=description.std,
            **contents.shape,
        )
        store.upload(file, weights.path)
    weights.publish(store, settings, pointer)
    return weights


def identify_backbone(settings: BackboneSettings) -> SourceRecord:
    """With nothing written to the store."""
    return _load(settings)[2]


def _load(settings: BackboneSettings) -> tuple[_Description, _Contents, SourceRecord]:
    if "://" in settings.name:
        raise SettingError("backbone.name", "it takes a model's name or a local path. Download the files first.")
    try:
        reading, repository = Reading(settings.as_source().look().stamps), _repository(settings)
        named = _from_timm(settings) if repository is None else _from_configuration(repository)
        description = replace(named, **_statistics(settings, repository))
        model = description.model()  # before the download
        because, saved = uneditable_because(model), _read(settings, repository)
        if because is None:
            contents = _as_vit(saved, settings, model)
        else:
            contents = _as_network(saved, settings, model, description, because)
    except SettingError:
        raise
    except Exception as error:  # hubs, archives and models each fail in their own way
        raise _load_error(settings, error) from None
    former = None if description == named else _fingerprint(named, contents.tensors)
    pointer = SourceRecord.of(_fingerprint(description, contents.tensors), reading, contents.notes, supersedes=former)
    return description, contents, pointer


def _as_vit(saved: Tensors, settings: BackboneSettings, model: Transformer) -> _Contents:
    root, found = backbone_of(saved, settings.checkpoint_key)
    tensors = matched(found, model)
    check_heads(_stated_heads(settings.weights), model)
    shape = {"patch_size": model.patch_embed.patch_size[0], "width": model.embed_dim, "depth": len(model.blocks)}
    return _Contents(tensors, shape, _notes(root, found, model))


def _as_network(
    saved: Tensors, settings: BackboneSettings, model: Any, description: _Description, because: str
) -> _Contents:
    _, found = backbone_of(saved, settings.checkpoint_key, list(model.state_dict()))
    tensors = matched_network(found, model)
    side = description.arguments.get("img_size") or model.pretrained_cfg.get("input_size", [224])
    width, network = measure(model, side if isinstance(side, int) else side[-1], because)
    return _Contents(tensors, {"patch_size": 1, "width": width, "depth": 0, "network": network}, [])


def _load_error(settings: BackboneSettings, error: Exception) -> SettingError:
    cause = first_line(error)
    if isinstance(error, KeyError):
        cause = f"it lacks {cause}"
    elif isinstance(error, Mismatch) and settings.weights:
        cause = f"it is not a {settings.name}: {cause}. Give the architecture that it was trained as in `backbone.name`"
    elif isinstance(error, Mismatch):
        cause = f"it is not what its config.json describes: {cause}"
    elif not (isinstance(error, InputError) or Path(settings.source).is_absolute()):
        cause += ". A local folder or `backbone.weights` needs no download"
    key, end = "backbone.weights" if settings.weights else "backbone.name", "" if cause.endswith("?") else "."
    return SettingError(key, _TERMINAL_CODES.sub("", f"cannot load {settings.source}: {cause}{end}"))


def _repository(settings: BackboneSettings) -> Fetch | None:
    """Where config.json lies: a repository or a folder, saved by `transformers` or by timm. None for a timm name."""
    path = Path(settings.name)
    if not path.is_absolute():
        return files.on_hub(settings.name) if settings.repository else None
    if not path.is_file():
        return files.in_folder(path)
    if not (path.parent / "config.json").exists():
        raise InputError("no config.json lies beside it. Give it as `weights`, with a timm architecture as `name`")
    if settings.weights and _is_file_of_weights(settings.name):
        raise InputError(
            f"`backbone.name` is a file of weights too. Give its folder, {path.parent}, or drop one of them"
        )
    return files.in_folder(path.parent)


def _from_timm(settings: BackboneSettings) -> _Description:
    name = settings.name.removeprefix("timm/")
    architecture, _, tag = name.partition(".")
    _check_known(architecture)
    tags = timm.list_pretrained(f"{architecture}.*")
    if name not in tags and (tag or not settings.weights):
        raise InputError(f"name the weights by full tag, as timm's default changes. {suggest(name, tags)}")
    config = timm.get_pretrained_cfg(name)
    return _Description(name, {}, list(config.mean), list(config.std))


def _from_configuration(fetch: Fetch) -> _Description:
    config = files.read_json(fetch("config.json"))
    if "architecture" in config:
        _check_known(config["architecture"].partition(".")[0])
        arguments = {key: value for key, value in config.get("model_args", {}).items() if key != "num_classes"}
        statistics = config["pretrained_cfg"]
        return _Description(config["architecture"], arguments, statistics["mean"], statistics["std"])
    architecture, arguments = conversion.timm_architecture(config)
    preprocessor = files.read_json(fetch("preprocessor_config.json"))
    # As stated, which the fingerprint was once made of. `_statistics` says what the processor does with them.
    used = _as_processed(preprocessor)
    mean, std = preprocessor.get("image_mean", used["mean"]), preprocessor.get("image_std", used["std"])
    return _Description(architecture, arguments, mean, std, is_new_layout="reg_tokens" in arguments)


def _statistics(settings: BackboneSettings, repository: Fetch | None) -> dict[str, Any]:
    """The mean and deviation that the weights' own files state, unless the user has written `name`'s. Else empty."""
    fetches = [repository] if repository else []
    if settings.weights and not Path(settings.name).is_absolute():
        weights = Path(settings.weights)
        if weights.is_dir() or weights.name in files.USUAL_NAMES:
            fetches.insert(0, files.in_folder(weights if weights.is_dir() else weights.parent))
    for fetch in fetches:
        with suppress(files.Missing, KeyError):
            if "architecture" in (config := files.read_json(fetch("config.json"))):
                return {key: config["pretrained_cfg"][key] for key in ("mean", "std")}
            return _as_processed(files.read_json(fetch("preprocessor_config.json")))
    return {}


def _as_processed(processor: dict[str, Any]) -> dict[str, Any]:
    """What an image processor of `transformers` does, as statistics of pixels from 0 to 1."""
    given = {"mean": 0.0, "std": 1.0}
    if processor.get("do_normalize", True):
        given = {"mean": processor["image_mean"], "std": processor["image_std"]}
    scale = round(255 * processor.get("rescale_factor", 1 / 255), 4) if processor.get("do_rescale", True) else 1
    channels = {key: value if isinstance(value, list) else [value] * 3 for key, value in given.items()}
    return channels if scale == 1 else {key: [each / scale for each in own] for key, own in channels.items()}


def _read(settings: BackboneSettings, repository: Fetch | None) -> Tensors:
    if settings.weights or _is_file_of_weights(settings.name):
        return files.read_path(Path(settings.source))
    if repository is not None:
        return files.read_model(repository)
    return dict(timm.create_model(settings.name.removeprefix("timm/"), pretrained=True).state_dict())


def _is_file_of_weights(name: str) -> bool:
    path = Path(name)
    return path.is_absolute() and path.is_file() and path.name != "config.json"


def _stated_heads(weights: str | None) -> int | None:
    """Shapes do not show the number of attention heads, but a folder of weights may say it."""
    if weights is None or not (path := Path(weights, "config.json")).is_file():
        return None
    config = files.read_json(path)
    return config.get("num_attention_heads") or config.get("model_args", {}).get("num_heads")


def _notes(root: str, found: Tensors, model: Transformer) -> list[str]:
    notes, advice = [], "name a folder whose config.json gives"
    if size := trained_size(found, model):
        notes.append(
            f"Its position embedding is for {size} pixels, and was resampled to the architecture's"
            f" {model.patch_embed.img_size[0]}. To keep it as it is, {advice} `img_size: {size}` in `model_args`."
        )
    is_moco = re.search(r"(base|momentum)_encoder", root)
    if is_moco and (model.embed_dim, model.blocks[0].attn.num_heads) == (384, 6):
        notes.append(
            "MoCo v3's ViT-S has 12 attention heads, and this architecture has 6. If that is what you trained,"
            f" {advice} `num_heads: 12` in `model_args`."
        )
    return notes


def _check_known(architecture: str) -> None:
    if not timm.is_model(architecture):
        nearest = suggest(architecture, timm.list_models())
        raise InputError(f"timm has no architecture '{architecture}'. {nearest}")


def _fingerprint(description: _Description, tensors: Tensors) -> str:
    described = [description.architecture, description.arguments, description.mean, description.std]
    described += ["new layout"] * description.is_new_layout
    hashed = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
    for name in sorted(tensors):
        hashed.update(name.encode())
        hashed.update(tensors[name].numpy().data)
    return hashed.hexdigest()[:16]
