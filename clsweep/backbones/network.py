"""Any other timm model, such as a ResNet or a Swin. It gives features, and has no blocks to edit.

B batch, D width, S side.
"""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from clsweep.backbones.kernels import lacks_units_for
from clsweep.backbones.settings import NetworkFacts
from clsweep.errors import InputError, SettingError, first_line

#: Tried in turn. A network's strides may leave nothing of a small image.
_SMALL_SIDES = (8, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192)


class WholeNetwork(nn.Module):
    """To `ViT` it is a model with no blocks, whose embedding is one token: the feature."""

    def __init__(self, model: nn.Module, width: int) -> None:
        super().__init__()
        self.network, self.embed_dim = model, width
        self.blocks, self.norm, self.fc_norm = nn.ModuleList(), nn.Identity(), nn.Identity()

    def forward(self, images_B3SS: Tensor, dtype: torch.dtype) -> Tensor:
        """The weights stay in fp32, as the statistics of batch norms need to."""
        is_rounded = dtype != torch.float32 and not lacks_units_for(dtype, images_B3SS)
        with torch.autocast(images_B3SS.device.type, dtype, enabled=is_rounded):
            try:
                return _features(self.network, images_B3SS).float()
            except (torch.OutOfMemoryError, torch.AcceleratorError):
                raise
            except (RuntimeError, AssertionError) as error:
                cause = f"the backbone failed on images of {images_B3SS.shape[-1]} pixels ({first_line(error)})."
                raise SettingError("backbone.image_size", f"{cause} Try a multiple of 32.") from error


@torch.no_grad()
def measure(model: nn.Module, side: int, because: str) -> tuple[int, NetworkFacts]:
    """The feature's width, and what planning must know. `side` is the one that the model was made for."""
    with FlopCounterMode(display=False) as counter:
        # The counter's hooks fail on a view of a parameter that could take a gradient.
        features_BD = _features(model.eval().requires_grad_(False), torch.zeros(1, 3, side, side))
    if features_BD.ndim != 2:
        raise InputError(f"it gives an image no vector, but a tensor of the shape {list(features_BD.shape[1:])}")
    is_fixed = bool(model.pretrained_cfg.get("fixed_input_size"))  # type: ignore[union-attr,operator]
    smaller = (each for each in _SMALL_SIDES if each < side and not is_fixed)
    return features_BD.shape[1], NetworkFacts(
        uneditable_because=because,
        side=side,
        is_side_fixed=is_fixed,
        smallest_side=next((each for each in smaller if _accepts_size(model, each)), side),
        flops=counter.get_total_flops(),
        layers=sum(isinstance(each, nn.Conv2d | nn.Linear) for each in model.modules()),
        weights=sum(each.numel() for each in model.parameters()),
    )


def _features(model: nn.Module, images_B3SS: Tensor) -> Tensor:
    outputs = model(images_B3SS)
    return outputs.mean(dim=1) if outputs.ndim == 3 else outputs  # a transformer that does not pool


def _accepts_size(model: nn.Module, side: int) -> bool:
    try:
        _features(model, torch.zeros(1, 3, side, side))
    except Exception:  # each architecture fails in its own way
        return False
    return True
