"""Large symmetric matrices, held as their lower half. M rows, K a product's inner size, C columns of a right side.

Torch has no product that skips the upper half, and on some CPUs it factorises at a third of the speed of its products.
So a matrix is cut into *panels*, each a few columns from the diagonal down, and nearly all the work is plain products.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

#: Checkpoints hold panels of this width.
PANEL = 256

_HAS_WIDE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

Panels = list[Tensor]


def product(left_MK: Tensor, right_CK: Tensor) -> Tensor:
    """left @ rightᵀ. In fp32, oneDNN uses AVX-512 on any maker's CPU, and torch's default does not."""
    if _suits_onednn(right_CK):
        return torch.ops.mkldnn._linear_pointwise(left_MK, right_CK, None, "none", [], "")
    return left_MK @ right_CK.T


def packed_length(size: int) -> int:
    return sum(rows * columns for rows, columns in _shapes(size))


def panels_of(packed: Tensor, size: int) -> Panels:
    """Views of a vector of `packed_length`, column by column, which is the faster layout for the products."""
    shapes = list(_shapes(size))
    parts = packed.split([rows * columns for rows, columns in shapes])
    return [part.view(columns, rows).T for part, (rows, columns) in zip(parts, shapes, strict=True)]


def pack(matrix_MM: Tensor) -> Tensor:
    return torch.cat([matrix_MM[at:, at : at + PANEL].T.flatten() for at in range(0, len(matrix_MM), PANEL)])


def square_of(rows_MK: Tensor) -> Panels:
    """rows @ rowsᵀ."""
    return [product(rows_MK[at : at + PANEL], rows_MK[at:]).T for at in range(0, len(rows_MK), PANEL)]


def add_square(panels: Panels, rows_MK: Tensor, sign: int = 1) -> None:
    """Add rows @ rowsᵀ in place."""
    if _suits_onednn(rows_MK):
        rows_MK = rows_MK.contiguous()
        for at, panel in _placed(panels):
            panel.add_(product(rows_MK[at : at + PANEL], rows_MK[at:]).T, alpha=sign)
    else:
        for at, panel in _placed(panels):
            panel.addmm_(rows_MK[at:], rows_MK[at : at + PANEL].T, alpha=sign)


def quadratic_form(panels: Panels, vectors_MC: Tensor) -> Tensor:
    """vᵀAv for each column v."""
    total_C = vectors_MC.new_zeros(vectors_MC.shape[1])
    for at, panel in _placed(panels):
        (corner, below), (own, later) = _cut(panel), _cut(vectors_MC[at:])
        total_C += (own * (corner @ own + 2 * below.T @ later)).sum(dim=0)
    return total_C


def factorise(panels: Panels, shift: float) -> bool:
    """Turn A into the Cholesky factor of A + shift · I, in place. False if rounding has left that with none."""
    for index, panel in enumerate(panels):
        corner, below = _cut(panel)
        corner.diagonal().add_(shift)
        lower, failed = torch.linalg.cholesky_ex(corner)
        if failed:
            return False
        corner.copy_(lower)
        below.copy_(torch.linalg.solve_triangular(lower.T, below, upper=True, left=False))
        add_square(panels[index + 1 :], below, sign=-1)
    return True


def substitute(factor: Panels, right_MC: Tensor) -> Tensor:
    """(LLᵀ)⁻¹ @ right, for a factor L."""
    solution_MC = right_MC.clone()
    steps = [(*_cut(panel), *_cut(solution_MC[at:])) for at, panel in _placed(factor)]
    for corner, below, own, later in steps:
        own.copy_(torch.linalg.solve_triangular(corner, own, upper=False))
        later.addmm_(below, own, alpha=-1)
    for corner, below, own, later in reversed(steps):
        own.copy_(torch.linalg.solve_triangular(corner.T, own - below.T @ later, upper=True))
    return solution_MC


def _shapes(size: int) -> Iterator[tuple[int, int]]:
    return ((rows, min(rows, PANEL)) for rows in range(size, 0, -PANEL))


def _placed(panels: Panels) -> Iterator[tuple[int, Tensor]]:
    return ((index * PANEL, panel) for index, panel in enumerate(panels))


def _cut(rows: Tensor) -> tuple[Tensor, Tensor]:
    return rows[:PANEL], rows[PANEL:]


def _suits_onednn(rows: Tensor) -> bool:
    is_large = len(rows) >= PANEL  # it prepares a kernel for each shape, which a small product does not repay
    return is_large and rows.dtype == torch.float32 and rows.is_cpu and _HAS_WIDE_ONEDNN
