"""Diverse Density's negative log-likelihood and its gradient, for many concepts at once.

A concept is a row (t, s), and its distance to x is D = Σ s²(x − t)². That is linear in (x, x²), so all concepts'
distances come from one matrix product, and all gradients from another. These two run in single precision.
"""

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import exponentials
from milpipe.learners.classics.trees.searches import first_least
from milpipe.solvers.quasi_newton import add_multiple, dot

CEILING = 1 - 1e-6  # p = CEILING × exp(−D), so that a negative instance on the target has a finite loss
FLOOR = 1e-140  # the least probability of a positive bag
_FLUSHED = 1e-20  # smaller slopes would turn subnormal in single precision, which is slow


class DensityLoss:
    """−Σ weight × ln P(label), where a bag is positive with probability 1 − Π(1 − p) over its instances."""

    def __init__(self, matrix: Matrix, offsets: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> None:
        self.is_sparse = sparse.issparse(matrix)
        x = matrix.astype(np.float32)
        self.powers = sparse.hstack([x, x * x], format="csr") if self.is_sparse else np.hstack([x, x * x])
        self.offsets, self.is_positive, self.weights = offsets, is_positive, weights / weights.mean()

    def of_bags(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss of each concept, and its gradient."""
        coef, constants = _expanded(concepts)
        slopes = self._products(coef)
        losses, totals = _noisy_or(slopes, constants, self.offsets, self.is_positive, self.weights)
        return losses, _gradients(concepts, np.ascontiguousarray(slopes @ self.powers), totals)

    def of_chosen(self, concepts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the same, if for concept k each bag b held only the instance `chosen[k, b]`."""
        coef, constants = _expanded(concepts)
        if self.is_sparse:
            slopes = np.take_along_axis(self._products(coef), chosen, axis=1)
        else:
            slopes = _chosen_products(coef, self.powers, chosen)
        alone = np.arange(chosen.shape[1] + 1)
        losses, totals = _noisy_or(slopes, constants, alone, self.is_positive, self.weights)
        if self.is_sparse:
            starts = np.arange(len(chosen) + 1) * chosen.shape[1]
            spread = sparse.csr_array((slopes.ravel(), chosen.ravel(), starts), (len(chosen), self.offsets[-1]))
            moments = (spread @ self.powers).toarray()
        else:
            moments = _chosen_sums(slopes, self.powers, chosen)
        return losses, _gradients(concepts, moments, totals)

    def nearest(self, concepts: np.ndarray) -> np.ndarray:
        """Return, for each concept, each bag's first instance at the least distance."""
        return first_least(self._products(_expanded(concepts)[0]), self.offsets)

    def _products(self, coef: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(coef @ self.powers.T)


@compiled(fastmath={"reassoc", "contract"})
def _expanded(concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms of the squared distance as D = coef · (x, x²) + constant."""
    width = concepts.shape[1] // 2
    coef, constants = np.empty(concepts.shape, np.float32), np.empty(len(concepts))
    for k in range(len(concepts)):
        t, s, linear, square = concepts[k, :width], concepts[k, width:], coef[k, :width], coef[k, width:]
        total = 0.0
        for j in range(width):
            weight = s[j] * s[j]
            linear[j], square[j] = -2 * weight * t[j], weight
            total += weight * t[j] * t[j]
        constants[k] = total
    return coef, constants


@compiled(fastmath={"contract"})
def _gradients(concepts: np.ndarray, moments: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the gradients, from the instances' sums of ∂loss/∂D times x and x² (`moments`), and times 1 (`totals`)."""
    width = concepts.shape[1] // 2
    gradients = np.empty(concepts.shape)
    for k in range(len(concepts)):
        t, s, first, second = concepts[k, :width], concepts[k, width:], moments[k, :width], moments[k, width:]
        by_target, by_scale, total = gradients[k, :width], gradients[k, width:], totals[k]
        for j in range(width):
            by_target[j] = 2 * s[j] * s[j] * (t[j] * total - first[j])
        for j in range(width):
            by_scale[j] = 2 * s[j] * (second[j] + t[j] * (t[j] * total - 2 * first[j]))
    return gradients


@compiled(fastmath={"reassoc", "contract"})
def _noisy_or(
    products: np.ndarray, constants: np.ndarray, offsets: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each concept's loss and the sum of ∂loss/∂D. Those slopes are written over `products`."""
    n = products.shape[1]
    losses, totals, distances, p = np.empty(len(products)), np.empty(len(products)), np.empty(n), np.empty(n)
    factors = np.empty(n)
    for k in range(len(products)):
        row, constant, loss, total = products[k], constants[k], 0.0, 0.0
        for i in range(n):
            distances[i] = max(row[i] + constant, 0.0)
        exponentials(distances, 1.0, FLOOR, p)
        # A logarithm costs more than all else in a small bag, so likelihoods of one weight are multiplied first.
        pending, pending_weight = 1.0, weights[0]
        for bag in range(len(weights)):
            members, weight = range(np.uintp(offsets[bag]), np.uintp(offsets[bag + 1])), weights[bag]
            if weight != pending_weight or pending < 1e-100:
                loss -= pending_weight * np.log(pending)
                pending, pending_weight = 1.0, weight
            if is_positive[bag]:
                some, none = FLOOR, 1.0
                for i in members:
                    some += CEILING * p[i] * none
                    none *= 1 - CEILING * p[i]
                pending *= some
                for i in members:
                    factors[i] = weight * none / some
            else:
                for i in members:
                    factors[i] = -weight
                    pending *= 1 - CEILING * p[i]
                    if pending < 1e-100:
                        loss -= weight * np.log(pending)
                        pending = 1.0
        for i in range(n):
            slope = factors[i] * CEILING * p[i] / (1 - CEILING * p[i])
            row[i] = slope if abs(slope) > _FLUSHED else 0.0
            total += row[i]
        losses[k], totals[k] = loss - pending_weight * np.log(pending), total
    return losses, totals


@compiled
def _chosen_products(coef: np.ndarray, powers: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    products = np.empty(chosen.shape, np.float32)
    for bag in range(chosen.shape[1]):  # bag by bag, since concepts choose among the same few rows
        for k in range(len(chosen)):
            products[k, bag] = dot(coef[k], powers[chosen[k, bag]])
    return products


@compiled
def _chosen_sums(slopes: np.ndarray, powers: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(chosen), powers.shape[1]), np.float32)
    for bag in range(chosen.shape[1]):
        for k in range(len(chosen)):
            add_multiple(sums[k], slopes[k, bag], powers[chosen[k, bag]])
    return sums
