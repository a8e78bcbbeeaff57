"""Ways to cut a picture into regions.

Each takes RGB values from 0 to 1 and the side of a region, half of which divides the picture's sides. It returns the
regions' centres as (x, y), and their features.
"""

import numpy as np
from scipy import ndimage, sparse
from skimage.color import rgb2hsv, rgb2lab
from skimage.measure import block_reduce
from skimage.segmentation import slic

_HUES = ("red", "orange", "yellow", "lime", "green", "mint", "cyan", "azure", "blue", "violet", "magenta", "rose")
_GREYS = ("black", "dark grey", "grey", "light grey", "white")
_ANGLES = (0, 45, 90, 135)
_BLURS = (0.7, 1.5, 3.0)  # in pixels
_LAB = ("lightness", "green to red", "blue to yellow")

COLOUR_AND_TEXTURE_NAMES = (
    *_LAB,
    *(f"spread of {channel}" for channel in _LAB),
    *(f"share of {tone} {hue}" for tone in ("pale", "vivid") for hue in _HUES),
    *(f"share of {grey}" for grey in _GREYS),
    *(f"{scale} gradient at {angle} degrees" for scale in ("fine", "medium", "coarse") for angle in _ANGLES),
    *(f"{scale} spots" for scale in ("fine", "medium", "coarse")),
)
BLOB_NAMES = tuple(
    f"{colour}{place}"
    for place in ("", " above", " to the right", " below", " to the left")
    for colour in ("red", "green", "blue")
)


def patches(pixels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return squares that overlap by half, with their colour and texture."""
    means = _square_means(_pixel_features(pixels), side)
    return _centres(means.shape[:2], side, first=1), _summarised(means.reshape(-1, means.shape[-1]))


def blobs(pixels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the squares that have four neighbours: each one's mean colour, and theirs less its own."""
    means = _square_means(pixels, side)
    own = means[2:-2, 2:-2]
    neighbours = means[:-4, 2:-2], means[2:-2, 4:], means[4:, 2:-2], means[2:-2, :-4]
    features = np.dstack([own, *(neighbour - own for neighbour in neighbours)])
    return _centres(own.shape[:2], side, first=3), features.reshape(-1, len(BLOB_NAMES))


def segments(pixels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return SLIC's superpixels, of about a square's area, with their colour and texture."""
    numbers = slic(pixels, n_segments=max(1, pixels[..., 0].size // side**2), compactness=20)
    _, owners, sizes = np.unique(numbers.ravel(), return_inverse=True, return_counts=True)
    averaging = sparse.csr_array((1 / sizes[owners], (owners, np.arange(len(owners)))))
    centres = averaging @ (np.indices(numbers.shape)[::-1].reshape(2, -1).T + 0.5)
    return centres, _summarised(averaging @ _pixel_features(pixels).reshape(len(owners), -1))


def _square_means(values: np.ndarray, side: int) -> np.ndarray:
    quarters = block_reduce(values, (side // 2, side // 2, 1), np.mean)
    return (quarters[:-1, :-1] + quarters[1:, :-1] + quarters[:-1, 1:] + quarters[1:, 1:]) / 4


def _centres(shape: tuple[int, ...], side: int, first: int) -> np.ndarray:
    return (np.indices(shape)[::-1].reshape(2, -1).T + first) * side / 2


def _pixel_features(pixels: np.ndarray) -> np.ndarray:
    """Return, for each pixel, the values whose means over a region `_summarised` takes."""
    lab, (hue, saturation, value) = rgb2lab(pixels) / 100, np.moveaxis(rgb2hsv(pixels), -1, 0)
    chroma = saturation * value
    hues = np.round(hue * len(_HUES)).astype(int) % len(_HUES) + len(_HUES) * (chroma > 0.45)
    greys = 2 * len(_HUES) + np.round(value * (len(_GREYS) - 1)).astype(int)
    colours = np.eye(2 * len(_HUES) + len(_GREYS), dtype=np.float32)[np.where(chroma > 0.12, hues, greys)]
    gradients, spots = [], []
    for blur in _BLURS:
        down, across = (blur * ndimage.gaussian_filter(lab[..., 0], blur, order) for order in ((1, 0), (0, 1)))
        gradients += [np.abs(np.cos(angle) * across - np.sin(angle) * down) for angle in np.radians(_ANGLES)]
        spots.append(np.abs(blur**2 * ndimage.gaussian_laplace(lab[..., 0], blur)))
    return np.concatenate([lab, lab**2, colours, np.dstack(gradients + spots)], axis=-1, dtype=np.float32)


def _summarised(means: np.ndarray) -> np.ndarray:
    """Turn mean squares into deviations, and take the roots of shares and textures, so that small ones count."""
    colour = means[:, :3]
    return np.hstack([colour, np.sqrt((means[:, 3:6] - colour**2).clip(0)), np.sqrt(means[:, 6:])])
