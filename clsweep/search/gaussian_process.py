"""A Gaussian process over a configuration and the rung at which it was scored.

N observations, M other points, C columns of an encoded configuration. The covariance of two observations is

    (signal * Matérn 5/2 + noise, if they are of one trial) * exp(-decay * the rungs between them) + constants

The decay is fitted with the rest, so an early score counts for the end only as far as it has predicted it so far.
"""

import math

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize

#: Medians and deviations of the log-normal priors, for values of variance 1. Lengths grow with the root of the
#: number of keys, as distances do.
_LENGTH, _SIGNAL, _NOISE, _DECAY = (0.35, 0.8), (1.0, 0.7), (0.1, 1.0), (0.3, 1.0)
#: The variances of a constant that all observations share, and of one for each rung.
_CONSTANT, _RUNGS_CONSTANT = 1.0, 0.3
_JITTER, _MOST_DEVIATIONS, _FITTING = 2e-3, 3.5, {"maxiter": 12, "ftol": 1e-3}


class GaussianProcess:
    """Its hyperparameters are the most probable ones. The columns of one key share a length."""

    def __init__(
        self, points_NC: np.ndarray, keys_C: np.ndarray, rungs_N: np.ndarray, trials_N: np.ndarray, values_N: np.ndarray
    ) -> None:
        self._points_NC, self._keys_C, self._rungs_N, self._values_N = points_NC, keys_C, rungs_N, values_N
        self._gaps_NN, self._is_same_NN = np.abs(rungs_N[:, None] - rungs_N), trials_N[:, None] == trials_N
        self._fixed_NN = _CONSTANT + _RUNGS_CONSTANT * (self._gaps_NN == 0) + _JITTER * np.eye(len(values_N))
        keys = int(keys_C.max()) + 1
        medians, self._deviations = np.array(
            [*[(_LENGTH[0] * keys**0.5, _LENGTH[1])] * keys, _SIGNAL, _NOISE, _DECAY]
        ).T
        self._centres, reach = np.log(medians), _MOST_DEVIATIONS * self._deviations
        bounds = list(zip(self._centres - reach, self._centres + reach, strict=True))
        self._adopt(minimize(self._adopt, self._centres, jac=True, bounds=bounds, options=_FITTING).x)

    def mean(self, points_MC: np.ndarray) -> np.ndarray:
        """At the last rung that has been observed."""
        return self._with_observed(points_MC) @ self._weights_N

    def covariance(self, first_MC: np.ndarray, second_MC: np.ndarray) -> np.ndarray:
        """Within a rung, before any observation."""
        return self._smooth(first_MC, second_MC) + _CONSTANT

    def explained(self, points_MC: np.ndarray) -> np.ndarray:
        """V, of shape (N, M), such that the observations lower the covariance at the last rung by VᵀV."""
        return solve_triangular(self._factor_NN, self._with_observed(points_MC).T, lower=True, check_finite=False)

    def _smooth(self, first_MC: np.ndarray, second_MC: np.ndarray) -> np.ndarray:
        return self._signal * _matern(first_MC / self._lengths_C, second_MC / self._lengths_C)[0]

    def _with_observed(self, points_MC: np.ndarray) -> np.ndarray:
        trust_N = np.exp(-self.decay * (self._rungs_N.max() - self._rungs_N))
        return self._smooth(points_MC, self._points_NC) * trust_N + _CONSTANT

    def _adopt(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Take these hyperparameters. Gives their negative log posterior, and its gradient."""
        *lengths, self._signal, self.noise, self.decay = np.exp(logs)
        self._lengths_C = np.array(lengths)[self._keys_C]
        scaled_NC, trust_NN = self._points_NC / self._lengths_C, np.exp(-self.decay * self._gaps_NN)
        smooth_NN, slope_NN = (self._signal * trust_NN * each for each in _matern(scaled_NC, scaled_NC))
        noise_NN = self.noise * trust_NN * self._is_same_NN
        self._factor_NN = cholesky(smooth_NN + noise_NN + self._fixed_NN, lower=True, check_finite=False)
        inverse_NN = cho_solve((self._factor_NN, True), np.eye(len(scaled_NC)), check_finite=False)
        self._weights_N = inverse_NN @ self._values_N
        by_entry_NN = (inverse_NN - np.outer(self._weights_N, self._weights_N)) / 2
        pull_NN = by_entry_NN * slope_NN
        by_column_C = 4 * (pull_NN.sum(axis=1) @ scaled_NC**2 - (scaled_NC * (pull_NN @ scaled_NC)).sum(axis=0))
        others = (smooth_NN, noise_NN, -self.decay * self._gaps_NN * (smooth_NN + noise_NN))
        gradient = [*np.bincount(self._keys_C, by_column_C), *((by_entry_NN * each).sum() for each in others)]
        surprise = (logs - self._centres) / self._deviations
        loss = (self._values_N @ self._weights_N + surprise @ surprise) / 2 + np.log(self._factor_NN.diagonal()).sum()
        return float(loss), gradient + surprise / self._deviations


def _matern(first_MC: np.ndarray, second_MC: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlations, and how fast they fall with the squared distance."""
    squares = (first_MC**2).sum(axis=1)[:, None] + (second_MC**2).sum(axis=1) - 2 * first_MC @ second_MC.T
    distances = math.sqrt(5) * np.sqrt(np.maximum(squares, 0))
    decayed = np.exp(-distances)
    return (1 + distances + distances**2 / 3) * decayed, 5 / 6 * (1 + distances) * decayed
