"""The ranking of trials that were scored on the same streams. T trials, S streams, O objectives."""

from collections.abc import Sequence

import numpy as np


def at_the_end(gains_SO: np.ndarray, share: float, running_means: Sequence[int]) -> np.ndarray:
    """What the running means among the objectives come to if the accuracy, in the last column, stays as it is.

    A mean so far hides that a run has begun to forget.
    """
    expected_SO, columns = gains_SO.copy(), list(running_means)
    expected_SO[:, columns] += (1 - share) * np.nan_to_num(gains_SO[:, -1:] - gains_SO[:, columns])
    return expected_SO


def best_first(gains_TSO: np.ndarray, data_sets: Sequence[int], worst: bool) -> np.ndarray:
    """The trials' places in `gains_TSO`, best first. Ties go to the earlier place.

    Args:
        gains_TSO: Higher is better. One more last column, the accuracy so far, breaks ties. NaN is the lowest there is.
        data_sets: Which data set each stream is of. Scores on several are ranked within each before they are joined,
            or the one with the widest range would decide.
        worst: Join by the lowest, not by the mean.
    """
    is_missing, join = np.isnan(gains_TSO), np.min if worst else np.mean
    lowest_SO = np.where(is_missing, np.inf, gains_TSO).min(axis=0)
    gains_TSO = np.where(is_missing, np.where(np.isinf(lowest_SO), 0, lowest_SO) - 1e-6, gains_TSO)
    by_data_set = [join(gains_TSO[:, np.equal(data_sets, each)], axis=1) for each in sorted(set(data_sets))]
    joined_TO = standard_TO = by_data_set[0]
    if len(by_data_set) > 1:
        joined_TO = join([ranks(each) for each in by_data_set], axis=0)
        standard_TO = join([(each - each.mean(axis=0)) / (each.std(axis=0) + 1e-12) for each in by_data_set], axis=0)
    keys = [-joined_TO[:, 0], -standard_TO[:, 0], -joined_TO[:, -1]]
    if joined_TO.shape[1] > 2:  # by Pareto front, and within one from its ends inwards
        keys = [fronts(joined_TO[:, :-1]), -ranks(joined_TO[:, :-1]).max(axis=1), *keys]
    return np.lexsort(keys[::-1])


def ranks(values_TO: np.ndarray) -> np.ndarray:
    """From 0 for the lowest. Equal values share their mean rank."""
    columns = [(np.sort(column), column) for column in values_TO.T]
    return np.stack([(own.searchsorted(each) + own.searchsorted(each, "right") - 1) / 2 for own, each in columns], 1)


def fronts(gains_TO: np.ndarray) -> np.ndarray:
    """0 for those that no other beats in every objective at once, 1 for those that only they beat, and so on."""
    distinct, inverse = np.unique(gains_TO, axis=0, return_inverse=True)
    front = np.zeros(len(distinct), dtype=int)
    for place in reversed(range(len(distinct) - 1)):  # only a later one can beat it
        beaten_by = (distinct[place + 1 :] >= distinct[place]).all(axis=1)
        front[place] = front[place + 1 :][beaten_by].max(initial=-1) + 1
    return front[inverse.ravel()]
