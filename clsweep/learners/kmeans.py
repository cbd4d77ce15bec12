"""k-means, in torch alone, so that it needs no other package and follows the run's seed.

N points, D width, K clusters, R restarts, Q candidates.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_RESTARTS, _CANDIDATES, _MOST_ITERATIONS = 10, 4, 300


def clusters(points_ND: Tensor, count: int) -> list[Tensor]:
    """The points of each cluster, in the order of their first points. Too few distinct points give fewer clusters.

    It is the best of several runs of Lloyd's algorithm, on the CPU and in float64, so that every device agrees.
    """
    exact_ND = points_ND.cpu().double()
    centres_RKD = _spread_out(exact_ND, min(count, len(exact_ND)))
    distances_RN, nearest_RN = _nearest(exact_ND, centres_RKD)
    for _ in range(_MOST_ITERATIONS):
        members_RKN = F.one_hot(nearest_RN, centres_RKD.shape[1]).mT.double()
        sizes_RK1 = members_RKN.sum(dim=-1, keepdim=True)
        centres_RKD = torch.where(sizes_RK1 > 0, members_RKN @ exact_ND / sizes_RK1, centres_RKD)
        before_RN, (distances_RN, nearest_RN) = nearest_RN, _nearest(exact_ND, centres_RKD)
        if torch.equal(nearest_RN, before_RN):
            break
    best_N = nearest_RN[distances_RN.sum(dim=1).argmin()]
    return [points_ND[best_N == cluster] for cluster in dict.fromkeys(best_N.tolist())]


def _spread_out(points_ND: Tensor, count: int) -> Tensor:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): the best of a few points, drawn by their squared distance."""
    centres_RKD = points_ND[torch.randint(len(points_ND), (_RESTARTS, 1))]
    for _ in range(count - 1):
        distances_R1N = _nearest(points_ND, centres_RKD)[0][:, None]
        # Unlike `multinomial`, this race also has a winner when every weight is 0.
        times_RQN = torch.empty(_RESTARTS, _CANDIDATES, len(points_ND)).exponential_()
        drawn_RQD = points_ND[(distances_R1N / times_RQN).argmax(dim=-1)]
        own_RQN = torch.cdist(drawn_RQD.flatten(0, 1), points_ND).square().view(times_RQN.shape)
        best_R = own_RQN.minimum(distances_R1N).sum(dim=-1).argmin(dim=-1)
        centres_RKD = torch.cat([centres_RKD, drawn_RQD[torch.arange(_RESTARTS), best_R, None]], dim=1)
    return centres_RKD


def _nearest(points_ND: Tensor, centres_RKD: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's squared distance to its nearest centre, and which that is."""
    distances_NRK = torch.cdist(points_ND, centres_RKD.flatten(0, 1)).unflatten(1, centres_RKD.shape[:2])
    distances_NR, nearest_NR = distances_NRK.min(dim=-1)
    return distances_NR.T.square(), nearest_NR.T
