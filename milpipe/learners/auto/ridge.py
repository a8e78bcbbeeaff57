"""Kernel ridge regression whose one factorisation serves every penalty, output and left-out group."""

from typing import NamedTuple

import numpy as np

from milpipe.learners.auto.task import Task

PENALTIES = 10.0 ** np.arange(-3, 1.6, 0.5)
"""In units of the kernel's variance over the training bags."""

_ROUNDING = 1e-11


class Ridge(NamedTuple):
    """Predictions are kernel @ coef + bias. `left_out` has each training bag's, from a fit without its group."""

    coef: np.ndarray
    bias: np.ndarray
    left_out: np.ndarray
    penalties: np.ndarray


def ridge(kernel: np.ndarray, task: Task, landmarks: np.ndarray | None = None) -> Ridge:
    """Minimise Σ wᵢ (f(bagᵢ) + bias − yᵢ)² + λ‖f‖², with the λ whose leave-one-group-out error is least.

    `kernel` is square, or has a column for each bag at `landmarks`, which then span f. Where it is indefinite, λ is
    raised by the size of the lowest eigenvalue.
    """
    root, shares = np.sqrt(task.weights)[:, None], task.weights / task.weights.sum()
    if landmarks is None:
        centred = kernel - shares @ kernel
        centred -= (centred @ shares)[:, None]
        values, basis = np.linalg.eigh(root * centred * root.T)
        to_coef = root * basis
    else:
        own, axes = np.linalg.eigh(kernel[landmarks])
        whitening = axes / np.sqrt(np.where(own > _ROUNDING * own[-1], own, np.inf))
        features = root * ((kernel - shares @ kernel) @ whitening)
        values, axes = np.linalg.eigh(features.T @ features)
        lengths = np.sqrt(np.where(values > _ROUNDING * abs(values[-1]), values, np.inf))
        basis, to_coef = features @ (axes / lengths), axes * np.sqrt(np.maximum(values, 0))
    variance = np.abs(values).sum() / len(kernel)
    if variance <= _ROUNDING * np.abs(kernel).max():  # every bag looks the same
        variance, values, to_coef = 1.0, np.zeros_like(values), np.zeros_like(to_coef)

    penalties = PENALTIES * variance - min(values[0], 0)
    targets = root * (task.targets - task.mean)
    projected, kept = basis.T @ targets, values / (values + penalties[:, None])
    residuals = targets - basis @ (kept[:, :, None] * projected)
    with_bias = np.column_stack([basis, np.sqrt(shares)]), np.column_stack([kept, np.ones(len(kept))])
    left_out = task.targets - _left_out_residuals(*with_bias, residuals, task.groups) / root
    best = task.losses(left_out).argmin(axis=0)
    coef = to_coef @ (projected / (values[:, None] + penalties[best]))
    if landmarks is None:
        coef -= shares[:, None] * coef.sum(axis=0)
    else:
        coef = whitening @ coef
    chosen = np.take_along_axis(left_out, best[None, None], axis=0)[0]
    return Ridge(coef, task.mean - shares @ kernel @ coef, chosen, penalties[best])


def _left_out_residuals(basis: np.ndarray, kept: np.ndarray, residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(I − H_gg)⁻¹ r_g for each group g and each hat matrix H = basis · diag(kept[λ]) · basisᵀ."""
    found = residuals / (1 - kept @ (basis**2).T)[:, :, None]
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    for size in np.unique(sizes[sizes > 1]):
        members = order[sizes[groups[order]] == size].reshape(-1, size)
        rows = basis[members]
        for out, shares, own in zip(found, kept, residuals[:, members], strict=True):
            if size <= basis.shape[1]:
                out[members] = np.linalg.solve(np.eye(size) - (rows * shares) @ rows.mT, own)
            else:  # Woodbury's identity keeps a huge group's system as small as the basis
                back = (rows * shares).mT
                out[members] = own + rows @ np.linalg.solve(np.eye(len(shares)) - back @ rows, back @ own)
    return found
