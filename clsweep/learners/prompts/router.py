"""FlyPrompt's router: ridge regression from a wide random projection of frozen features to the expert that met them.

B batch, D width, M projection size, E experts.
"""

import torch
from torch import Tensor, nn

from clsweep.learners.prototypes.ridge import PROJECTED_AT_ONCE, Sums, System, solve_from
from clsweep.learners.prototypes.ridge_cost import most_for_dual
from clsweep.learners.prototypes.triangles import product


class Router(nn.Module):
    def __init__(self, width: int, size: int, experts: int) -> None:
        super().__init__()
        self.projection_DM = nn.Buffer(torch.randn(width, size))
        self.weights_ME = nn.Buffer(torch.zeros(size, experts, dtype=torch.float64))
        self.sums = Sums(size)

    def forward(self, features_BD: Tensor) -> Tensor:
        return self._project(features_BD) @ self.weights_ME

    def add(self, features_BD: Tensor, expert: int) -> None:
        targets_BE = self.weights_ME.new_zeros(len(features_BD), self.weights_ME.shape[1])
        targets_BE[:, expert].fill_(1)
        self.sums.add(features_BD, targets_BE)
        if len(self.sums.waiting_ND) > max(most_for_dual(self.sums.size), PROJECTED_AT_ONCE):
            self.sums.fold(self._project)

    def solve(self, penalty: float) -> None:
        system = System.of([self.sums], self._project, most_for_dual(self.sums.size))
        self.weights_ME.copy_(solve_from(system, penalty)[1])

    def _project(self, features_BD: Tensor) -> Tensor:
        return product(features_BD, self.projection_DM.T).relu_().double()
