"""The backbone of a user's learner, which may hook, patch or train it without disturbing the others."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Self

from torch import Tensor, nn

from clsweep.backbones.vit import ViT

_PATCHABLE = frozenset(name for name, each in vars(ViT).items() if callable(each))


def _lent(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(vit: "BorrowedViT", *arguments: Any, **named: Any) -> Any:
        return method(vit.lender() if vit.is_untouched else vit, *arguments, **named)

    return call


def _owned(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(vit: "BorrowedViT", *arguments: Any, **named: Any) -> Any:
        vit.model  # noqa: B018 (it is built when first asked for)
        return method(vit, *arguments, **named)

    return call


class BorrowedViT(ViT):
    """Its passes run on the cohort's ViT until the learner reaches for a layer or a weight. Then it is a plain copy."""

    def __init__(self, lender: ViT) -> None:
        super().__init__(lender.build, lender.dtype, width_and_depth=(lender.width, lender.depth))
        self.lender = lambda: lender  # as an attribute it would be a submodule, and be copied with this one
        self._place = nn.Buffer(lender._place.clone(), persistent=False)

    @property
    def is_untouched(self) -> bool:
        """Whether a pass on it is a pass on the lender."""
        return not self.is_built and _PATCHABLE.isdisjoint(vars(self))

    def _build(self) -> None:
        super()._build()
        # A checkpoint describes a learner's modules, and a loaded model has no lender.
        del self.lender
        self.__class__ = ViT  # type: ignore[assignment]

    # A learner that only makes sure that it is frozen needs no copy.

    def train(self, mode: bool = True) -> Self:
        return super().train(mode) if mode or self.is_built else self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        return super().requires_grad_(requires_grad) if requires_grad or self.is_built else self

    @property
    def class_position_D(self) -> Tensor:
        return super().class_position_D if self.is_built else self.lender().class_position_D.clone()

    embed, encode, entering = _lent(ViT.embed), _lent(ViT.encode), _lent(ViT.entering)
    before_last_block, attention_inputs = _lent(ViT.before_last_block), _lent(ViT.attention_inputs)

    # Every other way to a module's parts, such as `parameters` and `to`, leads through these.
    named_modules: Callable[..., Iterator[tuple[str, nn.Module]]] = _owned(ViT.named_modules)
    named_children, state_dict = _owned(ViT.named_children), _owned(ViT.state_dict)
    load_state_dict = _owned(ViT.load_state_dict)
