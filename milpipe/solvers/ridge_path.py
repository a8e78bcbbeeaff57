"""Ridge regression for many penalties and training sets at once, by conjugate gradients.

The systems of all penalties have the same Krylov space, so two products with the matrix advance them all. The matrix is
never copied or centred, and may be sparse.

References
----------
B. Jegerlehner (1996). Krylov space solvers for shifted linear systems. arXiv:hep-lat/9612014.
"""

import numpy as np

from milpipe.bags import Matrix

_TOLERANCE, _MOST_STEPS = 1e-4, 100


def ridge_path(vectors: Matrix, values: np.ndarray, is_training: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the estimates for all rows, as penalties × training sets × rows.

    Each row of `is_training` marks a training set, on which ‖values − vectors · w − b‖² + penalty × ‖w‖² is minimised.
    The smallest penalties converge last. If the steps run out, they get a solution that is a little more shrunk.

    Examples
    --------
    >>> vectors, is_training = np.array([[0.0], [2.0], [4.0]]), np.array([[True, True, False]])
    >>> ridge_path(vectors, np.array([1.0, 3.0, 0.0]), is_training, np.array([2.0, 1e-9])).round(3).tolist()
    [[[1.5, 2.5, 3.5]], [[1.0, 3.0, 5.0]]]
    """
    shares = is_training / is_training.sum(axis=1, keepdims=True)

    def centred_products(weights: np.ndarray) -> np.ndarray:
        products = (vectors @ weights.T).T
        return products - _row_products(products, shares)

    means, least = shares @ values, penalties.min()
    shifts = (penalties - least)[:, None, None]
    direction = residual = (is_training * (values - means[:, None])) @ vectors
    norm = first_norm = _row_products(residual, residual)
    # Each penalty's weights and direction are kept as they are or, if that is shorter, as their products with the rows.
    is_wide = vectors.shape[1] > vectors.shape[0]
    solutions, directions = np.zeros((2, len(penalties), len(is_training), min(vectors.shape)))
    kept, step, turn = np.zeros(solutions.shape[1:]), np.ones_like(norm), np.zeros_like(norm)
    size = ratio = np.ones((len(penalties), *norm.shape))  # of each penalty's residual, relative to `residual`
    for _ in range(_MOST_STEPS):
        if not (is_open := norm > _TOLERANCE**2 * first_norm).any():
            break
        image = centred_products(direction)
        last_kept, kept = kept, image if is_wide else direction
        directions *= turn * ratio**2
        directions += size * (kept - turn * last_kept)
        product = (is_training * image) @ vectors + least * direction
        last_step, step = step, np.divide(norm, _row_products(direction, product), out=step.copy(), where=is_open)
        ratio = last_step / (step * turn * (1 - ratio) + last_step * (1 + shifts * step))
        size = size * ratio
        solutions += is_open * step * ratio * directions
        residual = is_open * (residual - step * product)
        last_norm, norm = norm, _row_products(residual, residual)
        turn = np.divide(norm, last_norm, out=np.zeros_like(norm), where=is_open)
        direction = residual + turn * direction
    return (solutions if is_wide else np.array([centred_products(weights) for weights in solutions])) + means[:, None]


def _row_products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", one, other)[:, None]
