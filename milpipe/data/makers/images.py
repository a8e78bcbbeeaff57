"""Pictures as bags of regions."""

import hashlib
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from milpipe.data.dataset import Slide
from milpipe.data.makers.base import MadeBag, Maker
from milpipe.data.makers.cache import cached
from milpipe.errors import InputError, import_extra, unknown_name
from milpipe.parameters import check_whole_number

_VERSION = 1  # raise it when the regions or their features change
_PIXELS_PER_REGION = 24  # along its side, once the picture has been resized
_REGIONS = ("patches", "blobs", "segments")


class ImageBags(Maker):
    """Make a bag of regions of each picture. It takes paths, or arrays of bytes, and needs the extra `images`.

    Pictures are resized, so a region is the same share of a large one as of a small one. Bags are cached on disk.

    Parameters
    ----------
    regions : {"patches", "blobs", "segments"}, default "patches"
        "patches" are squares that overlap by half, and "segments" are SLIC superpixels. Both are described by colour
        and texture. "blobs" is the single blob with neighbours of [1]_: a square's mean colour, and its differences
        from the squares above, below and beside it.
    regions_across : int, default 12
        How many regions fit side by side along a picture's longer side. More find smaller objects.

    References
    ----------
    .. [1] O. Maron and A. L. Ratan. Multiple-instance learning for natural scene classification. ICML, 1998.

    Examples
    --------
    >>> from milpipe import ImageBags
    >>> ImageBags("blobs").transform([np.zeros((80, 80, 3), np.uint8)])  # doctest: +SKIP
    Bags(1 bags, 361 instances, 15 features, dense)
    """

    _work = "Regions"

    def __init__(self, regions: str = "patches", *, regions_across: int = 12) -> None:
        self.regions = regions
        self.regions_across = regions_across

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of a region's features."""
        from milpipe.data.makers.regions import BLOB_NAMES, COLOUR_AND_TEXTURE_NAMES

        return np.array(BLOB_NAMES if self.regions == "blobs" else COLOUR_AND_TEXTURE_NAMES, object)

    def _check_params(self) -> None:
        import_extra("skimage", "images", "Reading images")
        if self.regions not in _REGIONS:
            raise unknown_name("kind of regions", self.regions, _REGIONS)
        check_whole_number("regions_across", self.regions_across, least=3 if self.regions == "blobs" else 1)

    def _bag(self, one: Any) -> MadeBag:
        path = Path(one) if isinstance(one, str | PathLike) else None
        if path is not None and not path.is_file():
            raise InputError("there is no such file")
        content = path.read_bytes() if path else np.asarray(one).tobytes() + str(np.shape(one)).encode()
        key = ("regions", _VERSION, hashlib.sha256(content).hexdigest(), self.regions, int(self.regions_across))
        rows = cached(key, partial(self._described, BytesIO(content) if path else one))
        width, height = rows[0, :2].tolist()
        slide = Slide(max(width, height) / self.regions_across, width, height, centred=True)
        return MadeBag(rows[:, 4:], coordinates=rows[:, 2:4], origins=[path] * len(rows), slide=slide)

    def _described(self, picture: Any) -> np.ndarray:
        """Return a row for each region: the picture's width and height, the region's centre, and its features."""
        from milpipe.data.makers import regions

        try:
            image = upright_colours(Image.open(picture) if isinstance(picture, BytesIO) else Image.fromarray(picture))
        except Exception as error:  # on bad bytes, Pillow raises nearly every type
            raise InputError("it is damaged, too large or not an image") from error
        step, least = _PIXELS_PER_REGION // 2, 6 if self.regions == "blobs" else 2
        n_steps = np.maximum(least, np.round(2 * self.regions_across * np.array(image.size) / max(image.size)))
        small = image.resize(tuple(step * n_steps.astype(int)), Image.Resampling.LANCZOS)
        centres, features = getattr(regions, self.regions)(np.asarray(small) / 255, _PIXELS_PER_REGION)
        sizes = np.tile(image.size, (len(centres), 1))
        return np.hstack([sizes, (centres * sizes / small.size).round(1), features], dtype=np.float32)


def upright_colours(image: Image.Image) -> Image.Image:
    """Return a picture in RGB, turned as its camera says, and on white where it is transparent."""
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):  # grey values of any range, which Pillow would clip at 255
        values = np.asarray(image, float)
        image = Image.fromarray((255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
