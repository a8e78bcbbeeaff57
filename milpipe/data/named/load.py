"""`load_dataset`: a dataset of the registry, or a generated one, by its name."""

from pathlib import Path
from typing import Any

from milpipe.data.dataset import Dataset
from milpipe.data.named import registry
from milpipe.data.named.generators import GENERATORS, configure
from milpipe.data.named.synthetic import sample
from milpipe.errors import InputError


def load_dataset(name: str, **params: Any) -> Dataset:
    """Load or generate the dataset that `milpipe data list` calls `name`. Its labels are 0 and 1.

    Files are read from the folder that the variable `MILPIPE_DATA` names if they are there, and else downloaded once
    into a cache.

    Parameters
    ----------
    name : str
        A dataset such as "musk1" or "elephant", or a generator: "mi-gen", "nmi-gen", "gmil", "digits" or "slides".
    **params
        The parameters of a generator, such as `n_bags` and `seed`.

    Returns
    -------
    Dataset

    Raises
    ------
    milpipe.errors.Unavailable
        If the dataset has no known source, or its download fails.

    Examples
    --------
    >>> import milpipe
    >>> milpipe.load_dataset("musk1")
    Dataset('musk1', 92 bags, 476 instances, 166 features; y)
    >>> generated = milpipe.load_dataset("mi-gen", pi=0.2, n_bags=200, seed=1)
    >>> len(generated.bags), int(generated.y.sum())
    (200, 100)
    """
    if name.lower() in GENERATORS:
        return sample(configure(name, params), name.lower())
    if not registry.knows(name) and Path(name).suffix:
        raise InputError(f"Unknown dataset {name!r}. A file is read with read_bags.")
    entry = registry.entry(name)
    if params:
        raise registry.takes_no_params(name)
    from milpipe.data.named.recipes import build  # the readers take 0.1 s to import, and generators need none

    return build(entry)
