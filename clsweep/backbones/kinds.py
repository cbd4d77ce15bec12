"""What a timm model is to a learner: a ViT whose blocks can be edited, or a network that only gives features."""

from typing import TypeAlias

from timm.layers import Attention, GluMlp, Mlp, RotaryEmbeddingDinoV3, SwiGLU
from timm.models import eva, vision_transformer
from timm.models.eva import Eva, EvaBlock
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

Transformer: TypeAlias = VisionTransformer | Eva


def uneditable_because(model: nn.Module) -> str | None:
    if not isinstance(model, Transformer):
        return f"it is a {type(model).__name__}, and not one of timm's VisionTransformer or Eva models"
    if not all(_is_standard(block, is_plain_vit(model)) for block in model.blocks):
        return "its blocks are not the standard pre-norm kind that prompts are defined for"
    if getattr(model, "rope_mixed", False):
        return "each of its blocks has learned rotary positions of its own"
    if not is_plain_vit(model) and any(isinstance(each, nn.BatchNorm2d) for each in model.modules()):
        return "its stem has batch norms"
    return None


def is_plain_vit(model: nn.Module) -> bool:
    """A VisionTransformer with a class token. It may have any MLP, and batch norms in its stem."""
    return isinstance(model, VisionTransformer) and model.cls_token is not None


def reads_class_token(model: Transformer) -> bool:
    """Whether the feature is the class token's. If not, the model pools its patches as it was trained to."""
    if isinstance(model, VisionTransformer) or model.cls_token is None:
        return model.cls_token is not None
    # timm averages DINOv3's patches by default, but its authors train and evaluate the class token.
    return model.global_pool == "token" or isinstance(model.rope, RotaryEmbeddingDinoV3)


def filtered(tensors: dict[str, Tensor], model: Transformer) -> dict[str, Tensor]:
    """Through timm's own filter, which converts other layouts and resamples the position embedding."""
    return (eva if isinstance(model, Eva) else vision_transformer).checkpoint_filter_fn(tensors, model)


def _is_standard(block: nn.Module, may_have_any_mlp: bool) -> bool:
    if type(block) not in (Block, EvaBlock) or (type(block) is Block and type(block.attn) is not Attention):
        return False
    is_plain_attention = getattr(block.attn, "gate", None) is None and getattr(block.attn, "num_kv_groups", 1) == 1
    return is_plain_attention and (may_have_any_mlp or type(block.mlp) in (Mlp, GluMlp, SwiGLU))
