import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.learners.kmeans import clusters
from clsweep.randomness import seeded


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=30), st.integers(1, 12))
def test_every_point_is_in_one_cluster_whose_centre_is_its_nearest(points, count):
    with seeded(0):
        found = clusters(torch.tensor(points).float(), count)
    assert len(found) == min(count, len(set(points)))
    assert sorted(map(tuple, torch.cat(found).tolist())) == sorted(points)
    centres = torch.stack([each.mean(dim=0) for each in found])
    for index, members in enumerate(found):
        distances = (members[:, None] - centres).norm(dim=-1)
        assert (distances[:, index] <= distances.amin(dim=1) + 1e-5).all()


def test_it_finds_blobs_of_very_different_sizes_in_the_order_of_their_first_points():
    sizes = [2, 200, 1, 30, 5]
    with seeded(0):
        blobs = [10 * torch.randn(16) + 0.1 * torch.randn(size, 16) for size in sizes]
        found = clusters(torch.cat(blobs), len(sizes))
    assert [each.tolist() for each in found] == [each.tolist() for each in blobs]


def test_points_that_are_not_finite_raise_nothing_so_that_the_engine_can_report_the_divergence():
    assert len(torch.cat(clusters(torch.full((5, 3), torch.nan), 2))) == 5
