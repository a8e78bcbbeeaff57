"""Cox's partial likelihood, with Breslow's treatment of ties, and its minimum under a ridge penalty.

For risks f (log hazard ratios), weights w, times t and event marks δ, the loss is

    −Σᵢ wᵢ δᵢ (fᵢ − log Σ_{j: tⱼ ≥ tᵢ} wⱼ exp fⱼ).

References
----------
D. R. Cox. Regression models and life-tables. Journal of the Royal Statistical Society B 34, 1972.

N. Breslow. Covariance analysis of censored survival data. Biometrics 30, 1974.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import minimize

from milpipe.solvers.ridge import Solution, Spectrum

_ROUNDING = 1e-11  # Eigenvalues below this share of the largest are taken for rounding errors.


class PartialLikelihood:
    """The loss of some samples' risks. Each evaluation takes linear time."""

    def __init__(self, times: np.ndarray, events: np.ndarray, weights: np.ndarray) -> None:
        self.events, self.weights = events, weights
        self._order = np.argsort(times, kind="stable")
        self._first_tied = np.searchsorted(times[self._order], times, "left")
        self._last_tied = np.searchsorted(times[self._order], times, "right") - 1

    def value_and_gradient(self, risks: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, and its slope in each risk: the weight times the expected less the observed events."""
        log_at_risk = self._log_at_risk(risks)
        value = (self.weights * self.events) @ (log_at_risk - risks)
        return float(value), self.weights * (self._expected_events(risks, log_at_risk) - self.events)

    def expected_events(self) -> np.ndarray:
        """Return the Nelson–Aalen hazard up to each sample's time: the events expected of it if all risks are equal."""
        risks = np.zeros(len(self.events))
        return self._expected_events(risks, self._log_at_risk(risks))

    def _log_at_risk(self, risks: np.ndarray) -> np.ndarray:
        terms = (risks + np.log(self.weights))[self._order]
        return np.logaddexp.accumulate(terms[::-1])[::-1][self._first_tied]

    def _expected_events(self, risks: np.ndarray, log_at_risk: np.ndarray) -> np.ndarray:
        log_hazards = np.where(self.events, np.log(self.weights) - log_at_risk, -np.inf)[self._order]
        return np.exp(risks + np.logaddexp.accumulate(log_hazards)[self._last_tied])


def ridge_cox(
    features: np.ndarray, likelihood: PartialLikelihood, penalty: float, start: np.ndarray | None = None
) -> tuple[np.ndarray, bool]:
    """Return the β that minimises the loss of the risks `features @ β`, plus `penalty` × ‖β‖² / 2.

    Also return whether it converged. It does so fastest for centred, uncorrelated features.
    """
    mean_events = likelihood.weights @ likelihood.events / len(features)
    units = 1 / np.sqrt(mean_events * np.einsum("ij,ij->j", features, features) + penalty)  # of about equal curvature

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coef = units * scaled
        value, slopes = likelihood.value_and_gradient(features @ coef)
        return value + penalty * (coef @ coef) / 2, units * (slopes @ features + penalty * coef)

    first = np.zeros(len(units)) if start is None else start / units
    found = minimize(objective, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 1e-5})
    return units * found.x, bool(np.abs(found.jac).max() < 1e-3)


def kernel_cox(
    spectrum: Spectrum, likelihood: PartialLikelihood, penalties: Iterable[float]
) -> Iterator[tuple[Solution, bool]]:
    """Yield, for each penalty, the solution f = Σⱼ coefⱼ k(·, xⱼ) + b and whether it converged.

    The intercept makes the mean risk zero. The penalty counts the sizes of a kernel's negative eigenvalues.
    """
    sizes = np.abs(spectrum.values)
    kept = sizes > _ROUNDING * max(sizes.max(), np.abs(spectrum.column_means).max())
    roots = np.sqrt(np.where(kept, sizes, 0))
    features = spectrum.basis * roots / np.sqrt(spectrum.weights)[:, None]
    beta = None
    for penalty in penalties:
        beta, converged = ridge_cox(features, likelihood, penalty, beta)
        coef = np.divide(beta * roots, spectrum.values, out=np.zeros_like(beta), where=kept)
        for factor in reversed(spectrum.to_coef):
            coef = factor @ coef
        yield Solution(coef, -spectrum.column_means @ coef), converged
