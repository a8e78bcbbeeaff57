"""Grouping molecules by their scaffolds, so that an estimate is one for new chemical series."""

import logging
from dataclasses import replace

import numpy as np

from milpipe.data.dataset import Dataset, own_group_if_empty
from milpipe.errors import option

logger = logging.getLogger(__name__)

_FEWEST_SCAFFOLDS = 10
_LARGEST_SHARE = 0.5


def with_scaffolds_as_groups(dataset: Dataset) -> Dataset:
    """Return molecules that have no groups yet with their Murcko scaffolds as groups. One without a ring is alone.

    The user's own split stays as it is, and scaffolds bind the folds within each of its parts.
    """
    from milpipe.data.makers.molecules import scaffold_of  # it imports scikit-learn, which reading need not wait for

    if dataset.groups is not None or dataset.origins is None or np.asarray(dataset.split).ndim == 2:
        return dataset
    scaffolds = np.array(list(map(scaffold_of, dataset.origins[dataset.bags.offsets[:-1]])))
    groups = own_group_if_empty(scaffolds, dataset.bags.ids)
    sizes = np.unique(groups, return_counts=True)[1]
    if len(sizes) < _FEWEST_SCAFFOLDS or sizes.max() > _LARGEST_SHARE * len(groups):
        logger.warning("There are too few scaffolds to keep them apart, so an estimate holds only for these series.")
        return dataset
    if dataset.split is None:
        message = "Each of the %s Murcko scaffolds stays within one fold. To mix them, pass %s."
        logger.info(message, f"{len(sizes):,}", option("group", "none"))
        return replace(dataset, groups=groups)
    logger.info("The given split is kept. Within each of its parts, molecules are grouped by their Murcko scaffolds.")
    return replace(dataset, groups=np.char.add(np.char.add(groups, " in "), dataset.split.astype(str)))
