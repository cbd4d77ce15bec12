"""Ridge regression on a stream: W = (HᵀH + λI)⁻¹HᵀY, which is also Hᵀ(HHᵀ + λI)⁻¹Y, the dual form.

N samples, D width of a feature, M inputs, C outputs, P penalties.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, groupby

import torch
from torch import Tensor, nn

from clsweep.learners.prototypes import triangles
from clsweep.learners.prototypes.triangles import Panels

PENALTIES = [10.0**power for power in range(-8, 9)]
PROJECTED_AT_ONCE = 1024
#: A series whose terms shrink more slowly would cost more than the next factorisation.
_SLOWEST_DECAY = 0.1
#: A solve's own rounding is larger, by the matrix's condition number.
_SMALLEST_TERM = 1e-12

#: From features to the regression's inputs.
Projection = Callable[[Tensor], Tensor]
#: The weights, by penalty. None where that is lost in rounding.
Solved = dict[float, Tensor | None]


class Sums(nn.Module):
    """G = Σ hhᵀ and Q = Σ hyᵀ. Samples wait as features until `fold`, because each addition goes through all of G."""

    def __init__(self, size: int, dtype: torch.dtype = torch.float64) -> None:
        super().__init__()
        self.size = size
        self.packed_gram: Tensor = nn.Buffer(torch.zeros(0, dtype=dtype))
        self.cross_MC: Tensor = nn.Buffer(torch.zeros(0, dtype=dtype))
        self.waiting_ND: Tensor = nn.Buffer(torch.zeros(0))
        self.waiting_NC: Tensor = nn.Buffer(torch.zeros(0))

    @property
    def has_folded(self) -> bool:
        return len(self.packed_gram) > 0

    @property
    def is_empty(self) -> bool:
        return not (self.has_folded or len(self.waiting_ND))

    @property
    def gram(self) -> Panels:
        return triangles.panels_of(self.packed_gram, self.size)

    def add(self, features_ND: Tensor, truth_NC: Tensor) -> None:
        self.waiting_ND = torch.cat([self.waiting_ND, features_ND.float()])
        self.waiting_NC = torch.cat([self.waiting_NC, truth_NC.float()])

    def merge(self, other: "Sums") -> None:
        self.add(other.waiting_ND, other.waiting_NC)
        if other.has_folded:
            self._allocate(other.cross_MC.shape[1])
            self.packed_gram += other.packed_gram
            self.cross_MC += other.cross_MC

    def fold(self, project: Projection) -> None:
        for inputs_NM, truth_NC in self._waiting(project):
            self._allocate(truth_NC.shape[1])
            triangles.add_square(self.gram, inputs_NM.T)
            self.cross_MC.addmm_(inputs_NM.T, truth_NC)
        self.waiting_ND, self.waiting_NC = self.waiting_ND.new_zeros(0), self.waiting_NC.new_zeros(0)

    def errors(self, project: Projection, weights_MPC: Tensor, columns: Tensor) -> Tensor:
        """The squared error of each set of weights in these columns of the truth, less a constant."""
        flat, errors_PC = weights_MPC.flatten(1), torch.zeros_like(weights_MPC[0])
        if self.has_folded:
            errors_PC += triangles.quadratic_form(self.gram, flat).view_as(errors_PC)
            errors_PC -= 2 * (weights_MPC * self.cross_MC[:, None, columns]).sum(dim=0)
        for inputs_NM, truth_NC in self._waiting(project):
            errors_PC += (
                ((inputs_NM @ flat).view(-1, *errors_PC.shape) - truth_NC[:, None, columns]).square().sum(dim=0)
            )
        return errors_PC.sum(dim=1)

    def _waiting(self, project: Projection) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(self.waiting_ND), PROJECTED_AT_ONCE):
            rows = slice(start, start + PROJECTED_AT_ONCE)
            yield project(self.waiting_ND[rows]), self.waiting_NC[rows].to(self.cross_MC.dtype)

    def _allocate(self, outputs: int) -> None:
        if not self.has_folded:
            self.packed_gram = self.packed_gram.new_zeros(triangles.packed_length(self.size))
            self.cross_MC = self.cross_MC.new_zeros(self.size, outputs)


def is_dual(sums: Sequence[Sums], most_for_dual: int) -> bool:
    """Whether all the samples are still waiting, and are no more than this many."""
    return not any(each.has_folded for each in sums) and sum(len(each.waiting_ND) for each in sums) <= most_for_dual


@dataclass(frozen=True)
class System:
    """(A + λI)X = B, where A is the sum of the parts. The weights are X or, in the dual form, HᵀX."""

    parts: Sequence[Panels]
    right: Tensor
    inputs_NM: Tensor | None = None

    @classmethod
    def of(cls, sums: Sequence[Sums], project: Projection, most_for_dual: int) -> "System":
        if not is_dual(sums, most_for_dual):
            for each in sums:
                each.fold(project)
            return cls([each.gram for each in sums], torch.stack([each.cross_MC for each in sums]).sum(dim=0))
        inputs_NM = project(torch.cat([each.waiting_ND for each in sums]))
        truth_NC = torch.cat([each.waiting_NC for each in sums]).to(inputs_NM.dtype)
        return cls([triangles.square_of(inputs_NM)], truth_NC, inputs_NM)

    @property
    def columns(self) -> Tensor:
        """Those of B that are not zero. The other classes get no weights at any penalty."""
        return self.right.any(dim=0).nonzero()[:, 0]

    def factor(self, penalty: float) -> Panels | None:
        """None if λ is lost in the rounding of A."""
        panels = [sum(others, first.clone()) for first, *others in zip(*self.parts, strict=True)]
        return panels if triangles.factorise(panels, penalty) else None

    def weights(self, solution: Tensor) -> Tensor:
        return solution if self.inputs_NM is None else (solution.T @ self.inputs_NM).T


def solve_from(system: System, penalty: float, tried: Solved | None = None) -> tuple[float, Tensor]:
    """The least penalty, from this one up, that can be solved with, and its weights."""
    tried = {} if tried is None else tried
    for each in [penalty, *(each for each in PENALTIES if each > penalty)]:
        if each not in tried:
            factor = system.factor(each)
            tried[each] = None if factor is None else system.weights(triangles.substitute(factor, system.right))
        if (weights_MC := tried[each]) is not None:
            return each, weights_MC
    raise ValueError("no ridge penalty gives a solution: the features are not finite, or too large for the precision")


def solve_each(system: System, penalties: Iterable[float]) -> dict[float, tuple[float, Tensor]]:
    """Like `solve_from`, for those that have a solution. Penalties near one power of ten share its factorisation.

    No answer depends on which others are asked for.
    """
    wanted, tried, found = sorted(set(penalties)), Solved(), {}
    for power, near in groupby(wanted, _nearest_power):
        tried |= _solve_near(system, power, list(near))
    for penalty in wanted:
        with suppress(ValueError):
            found[penalty] = solve_from(system, penalty, tried)
    return found


def _nearest_power(penalty: float) -> float:
    return float(f"1e{round(math.log10(penalty))}") if 0 < penalty < math.inf else penalty


def _solve_near(system: System, shift: float, penalties: list[float]) -> Solved:
    """Those of the penalties that one factorisation of A + σI gives.

    With S = (A + σI)⁻¹, r = λ/σ and q = (1 − √r) / (1 + √r), the solution at λ is (1 + 2 Σₖ qᵏ Tₖ(2σS − I)) SB / √r.
    The Tₖ are Chebyshev's polynomials, and only q depends on λ.
    """
    columns, roots = system.columns, {each: math.sqrt(each / shift) for each in penalties if each != shift}
    decays = {each: (1 - root) / (1 + root) for each, root in roots.items()}
    least = math.log(max(torch.finfo(system.right.dtype).eps, _SMALLEST_TERM))
    lengths = {each: math.ceil(least / math.log(abs(decay))) if decay else 0 for each, decay in decays.items()}
    # A run that is alone pays for its series too, so that may cost no more than two factorisations.
    lengths = {each: length for each, length in lengths.items() if 3 * length * len(columns) <= len(system.right)}
    if not (lengths or shift in penalties):
        return {}
    if (factor := system.factor(shift)) is None:
        return {shift: None}
    solved: Solved = {}
    if shift in penalties:
        solved[shift] = system.weights(triangles.substitute(factor, system.right))
    terms = _chebyshev_terms(factor, shift, system.right[:, columns])
    totals: dict[float, Tensor] = {}
    for degree, term in zip(range(max(lengths.values(), default=-1) + 1), terms, strict=False):
        for each in (each for each, length in lengths.items() if degree <= length):
            share = (2 * decays[each] ** degree if degree else 1) / roots[each]
            totals[each] = totals[each].add_(term, alpha=share) if degree else share * term
            if degree == lengths[each]:
                weights = system.weights(totals.pop(each))
                solved[each] = weights.new_zeros(len(weights), system.right.shape[1]).index_copy_(1, columns, weights)
    return solved


def _chebyshev_terms(factor: Panels, shift: float, right: Tensor) -> Iterator[Tensor]:
    """Tₖ(2σS − I)SB. None is larger than the first, unless rounding has spoilt A: then they end."""
    earlier = term = triangles.substitute(factor, right)
    limit = 2 * float(term.norm())
    for degree in count():
        if not float(term.norm()) <= limit:
            return
        yield term
        stepped = 2 * shift * triangles.substitute(factor, term) - term
        earlier, term = term, 2 * stepped - earlier if degree else stepped


def best_penalty(fitted: System, held_out: Sums, project: Projection) -> float:
    """The one whose weights have the least error. The larger wins a tie."""
    columns = fitted.columns
    solutions = dict(_solutions(fitted, fitted.right[:, columns])) if len(columns) and not held_out.is_empty else {}
    if not solutions:
        return PENALTIES[-1]
    weights_MPC = fitted.weights(torch.cat(list(solutions.values()), dim=1)).unflatten(1, (len(solutions), -1))
    return list(solutions)[int(held_out.errors(project, weights_MPC, columns).argmin())]


def _solutions(system: System, right: Tensor) -> Iterator[tuple[float, Tensor]]:
    """From the largest penalty down, until one is lost in rounding.

    With S = (A + σI)⁻¹, the solution at λ is Σₖ (1 − λ/σ)ᵏ (σS)ᵏ SB. Once σ is well below A's eigenvalues that sum ends
    within a few terms, and so one factorisation serves all the smaller penalties.
    """
    for penalty in reversed(PENALTIES):
        if (factor := system.factor(penalty)) is None:
            return
        solution = triangles.substitute(factor, right)
        yield penalty, solution
        if terms := _series(factor, penalty, solution):
            for smaller in (each for each in reversed(PENALTIES) if each < penalty):
                added = [(1 - smaller / penalty) ** power * term for power, term in enumerate(terms)]
                yield smaller, torch.stack(added).sum(dim=0)
            return
        del factor  # or two would be held at once


def _series(factor: Panels, penalty: float, first: Tensor) -> list[Tensor]:
    """Its terms until they fall below rounding, or none if they fall too slowly."""
    terms, sizes = [first], [float(first.norm())]
    while sizes[-1] > torch.finfo(first.dtype).eps * sizes[0]:
        terms.append(penalty * triangles.substitute(factor, terms[-1]))
        sizes.append(float(terms[-1].norm()))
        if sizes[-1] > _SLOWEST_DECAY * sizes[-2]:
            return []
    return terms
