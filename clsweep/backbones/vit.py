"""The one forward pass, over timm's own blocks, with any mix of edits.

B batch, N tokens, L prompt length, D width. A *prefix* is extra attention keys and values for one block, 2 × L × D,
with or without a batch axis in front. Tokens lie in this order: the class token if it is read, prompts that are read,
other prompts, the model's other tokens, and last the patches.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from timm.models.eva import Eva
from torch import Tensor, nn

from clsweep.backbones.bare import bare
from clsweep.backbones.block import AnyBlock, Updates, as_prefix, run_block
from clsweep.backbones.compiled import CompiledBlock
from clsweep.backbones.edits import AXES, Adapter, Edit, LowRank, Prefix, Tokens, checked_edits
from clsweep.backbones.kernels import pack_linear_layers
from clsweep.backbones.kinds import reads_class_token
from clsweep.backbones.network import WholeNetwork

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class ViT(nn.Module):
    """Held in `dtype`. Features come back in fp32."""

    #: One of timm's ViTs, or a `WholeNetwork`.
    model: Any
    width: int
    depth: int
    _rotations: Tensor | None

    def __init__(
        self,
        build: Callable[[], nn.Module],
        dtype: torch.dtype = torch.float32,
        frozen: bool = True,
        width_and_depth: tuple[int, int] | None = None,
    ) -> None:
        """Given its width and depth, it is built only once something else of it is needed."""
        super().__init__()
        self.build, self.dtype, self._frozen = build, dtype, frozen
        self._compiled_block: CompiledBlock | None = None
        self._compile_with: Any = None
        self._bare_blocks: dict[int, Any] | None = None
        self._place = nn.Buffer(torch.empty(0), persistent=False)  # it follows `to`, which an unbuilt model cannot
        self.register_buffer("_rotations", None, persistent=False)
        self.width, self.depth = width_and_depth or (self.model.embed_dim, len(self.model.blocks))

    def __getattr__(self, name: str) -> Any:
        if name == "model" and not self.is_built:
            self._build()
        return super().__getattr__(name)

    @property
    def is_built(self) -> bool:
        return "model" in self._modules

    def _build(self) -> None:
        # Whoever asks first must not have their draws moved, or pass their modes on to the weights.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            model, device = self.build().requires_grad_(not self._frozen).eval(), self._place.device
            if isinstance(model, Eva) and model.rope is not None:  # the angles stay in fp32
                self._rotations = _rotations_of(model).to(device)
            self.model = model.to(device, None if isinstance(model, WholeNetwork) else self.dtype)
            if self._frozen:
                pack_linear_layers(self.model if self._pools else self.model.blocks, self.dtype)
            self._compile()

    def seal(self) -> None:
        """A promise that from now on it stays on its device, and that nobody hooks or patches its blocks."""
        self._bare_blocks = {}

    def compile_blocks(self, backend: Any = "inductor") -> None:
        """Call it once the ViT is on its device. If compiling fails, it warns and the blocks stay as they are."""
        self._compile_with = backend
        if self.is_built:
            self._compile()

    def _compile(self) -> None:
        # The compiled graphs have no rotary positions.
        if self._compile_with is not None and not isinstance(self.model, Eva | WholeNetwork):
            self._compiled_block = CompiledBlock.attempt(
                run_block, self.model.blocks[0], self.width, self._compile_with
            )

    @property
    def class_position_D(self) -> Tensor:
        """The class token's position embedding, which many methods add to their prompts. Zero if there is none."""
        self.check_editable()
        if self.model.cls_token is None or self.model.no_embed_class or self.model.pos_embed is None:
            return torch.zeros(self.width, device=self._place.device)
        return self.model.pos_embed[0, 0].float()

    def embed(self, images_B3SS: Tensor) -> Tensor:
        if isinstance(self.model, WholeNetwork):
            return self.model(images_B3SS, self.dtype)[:, None]
        embedded = self.model._pos_embed(self.model.patch_embed(images_B3SS.to(self.dtype)))
        return self.model.norm_pre(embedded[0] if isinstance(self.model, Eva) else embedded)

    def check_editable(self) -> None:
        if not self.depth:
            raise ValueError(
                "This backbone only gives features. A learner that edits or trains a ViT must declare `own` passes."
            )

    def encode(self, tokens_BND: Tensor, edits: Iterable[Edit] = (), *, start: int = 0) -> Tensor:
        """The feature after the final norm: the class token's, or the mean of the prompt tokens that are read.

        A ViT with no class token pools its patches instead, as it was trained to. Prompts stay out of that pool.

        Args:
            tokens_BND: From `embed`, or the input of block `start`.
            edits: In any order.
            start: The first block to run.
        """
        edits = checked_edits(edits)
        outputs = self.model.norm(self._last(self._walk(tokens_BND, edits, start, self.depth, reads_last=True)))
        if self._pools and not any(isinstance(each, Tokens) and each.read and each.tokens.numel() for each in edits):
            outputs = self.model.pool(outputs[:, -tokens_BND.shape[1] :], self.model.global_pool or "avg")[:, None]
        return self.model.fc_norm(outputs).float().mean(dim=1)

    def before_last_block(self, tokens_BND: Tensor) -> Tensor:
        """The unprompted class token on its way into the last block or, where patches are pooled, their mean."""
        self.check_editable()
        outputs = self._last(self._walk(tokens_BND, [], 0, self.depth - 1, reads_last=True))
        return outputs[:, self.model.num_prefix_tokens :].float().mean(dim=1) if self._pools else outputs[:, 0].float()

    def entering(self, block: int, tokens_BND: Tensor) -> Tensor:
        """The unedited tokens on their way into a block."""
        return self._last(self._walk(tokens_BND, [], 0, block))

    def attention_inputs(self, tokens_BND: Tensor, edits: Iterable[Edit], blocks: Sequence[int]) -> dict[int, Tensor]:
        """By block, the normed tokens that its queries, keys and values are projected from, in fp32."""
        self._check_blocks(blocks)
        walk = zip(range(max(blocks) + 1), self._walk(tokens_BND, list(edits), 0, self.depth), strict=False)
        return {index: self.model.blocks[index].norm1(tokens).float() for index, tokens in walk if index in blocks}

    @property
    def _pools(self) -> bool:
        return not (isinstance(self.model, WholeNetwork) or reads_class_token(self.model))

    def _walk(
        self, tokens_BND: Tensor, edits: list[Edit], start: int, stop: int, reads_last: bool = False
    ) -> Iterator[Tensor]:
        """Each block's input, and then the last one's output: all of it, or only the tokens that are read."""
        self._check_blocks([each.block for each in edits], start)
        first, read = 0 if self._pools else 1, 0  # where the prompts that are read begin, and how many they are
        for index in range(start, stop):
            own = [each for each in edits if each.block == index]
            for each in own:
                if isinstance(each, Tokens) and (each.kept or each.read):
                    joined_BLD = _chosen(each, len(tokens_BND)).expand(len(tokens_BND), -1, -1).to(tokens_BND.dtype)
                    place = first + read
                    tokens_BND = torch.cat([tokens_BND[:, :place], joined_BLD, tokens_BND[:, place:]], dim=1)
                    read += joined_BLD.shape[1] if each.read else 0
            yield tokens_BND
            outputs = slice(first, first + read) if read else slice(0, 1) if first else None
            tokens_BND = self._run_block(index, tokens_BND, own, outputs if reads_last and index + 1 == stop else None)
        yield tokens_BND

    def _run_block(self, index: int, tokens_BND: Tensor, edits: list[Edit], outputs: slice | None) -> Tensor:
        block, updates = self._block(index), [each for each in edits if isinstance(each, LowRank | Adapter)]
        prefix = self._prefix(block, edits, updates, len(tokens_BND)) if edits else None
        if (compiled := self._compiled_block) is not None and outputs is None:
            arguments = self.model.blocks[index], tokens_BND, prefix, updates
            if compiled.takes(*arguments):
                return compiled(*arguments)
        return run_block(block, tokens_BND, prefix, outputs, updates, self._rotations)

    def _block(self, index: int) -> AnyBlock:
        if self._bare_blocks is None:
            return self.model.blocks[index]
        if index not in self._bare_blocks:
            self._bare_blocks[index] = bare(self.model.blocks[index])
        return self._bare_blocks[index]

    def _prefix(self, block: AnyBlock, edits: list[Edit], updates: Updates, size: int) -> Tensor | None:
        parts = []
        for each in edits:
            if isinstance(each, Prefix):
                parts.append(_chosen_prefix(each.keys_and_values, each.chosen_BK, size))
            elif isinstance(each, Tokens) and not (each.kept or each.read):
                # The choice comes first if updates may differ by sample, or if that leaves less to project.
                if updates or (each.chosen_BK is not None and each.chosen_BK.numel() < len(each.tokens)):
                    parts.append(as_prefix(block, _chosen(each, size).to(self.dtype), updates))
                else:  # a pool is projected once for the whole batch
                    parts.append(_chosen_prefix(as_prefix(block, each.tokens.to(self.dtype)), each.chosen_BK, size))
        if len(parts) < 2:
            return next(iter(parts), None)
        return torch.cat([part.expand(size, -1, -1, -1) for part in parts], dim=2)

    def _check_blocks(self, blocks: Iterable[int], start: int = 0) -> None:
        for block in blocks:
            if block not in range(start, self.depth):
                self.check_editable()
                raise ValueError(f"There is no block {block} to edit or read: they are {start} to {self.depth - 1}.")

    @staticmethod
    def _last(walk: Iterator[Tensor]) -> Tensor:
        return deque(walk, maxlen=1)[0]


class TrainableViT(nn.Module):
    """A learner's own copy of the backbone: fp32 weights, computed in the run's precision."""

    def __init__(self, frozen: ViT) -> None:
        super().__init__()
        frozen.check_editable()
        self.dtype = frozen.dtype
        self.vit = ViT(frozen.build, frozen=False)

    def forward(self, images_B3SS: Tensor) -> Tensor:
        with torch.autocast(images_B3SS.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.vit.encode(self.vit.embed(images_B3SS))


@torch.no_grad()
def _rotations_of(model: Eva) -> Tensor:
    """The sines and cosines that timm hands to each block, a row for each patch."""
    images = torch.zeros(1, model.patch_embed.proj.in_channels, *model.patch_embed.img_size)
    return model._pos_embed(model.patch_embed(images))[1]


def _chosen(edit: Tokens, size: int) -> Tensor:
    if edit.chosen_BK is None:
        return _unstacked(edit.tokens, AXES["tokens"], size)
    return edit.tokens[edit.chosen_BK].flatten(1, 2)


def _chosen_prefix(prefixes: Tensor, chosen_BK: Tensor | None, size: int) -> Tensor:
    if chosen_BK is None:
        return _unstacked(prefixes, AXES["keys_and_values"], size)
    return prefixes[chosen_BK].transpose(1, 2).flatten(2, 3)


def _unstacked(tensor: Tensor, axes: int, size: int) -> Tensor:
    """The two axes that a stacked pass has in front become one, with a row for each sample."""
    return tensor if tensor.ndim < axes + 2 else tensor.expand(-1, size // len(tensor), *[-1] * axes).flatten(0, 1)
