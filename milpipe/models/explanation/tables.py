"""The tables that `milpipe explain` prints."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from milpipe.errors import InputError, option
from milpipe.models.explanation.features import covariate_importances, feature_importances
from milpipe.models.explanation.kinds import kind_importances
from milpipe.models.explanation.probe import Probe

log = logging.getLogger(__name__)

_MOST_KINDS = 200


def feature_table(probe: Probe, names: Sequence[str] | None) -> pa.Table:
    """Return `feature` and `importance`, best first, with any covariates. Nameless features are f1, f2 and so on."""
    importances, group_sizes = feature_importances(probe)
    if (group_sizes > 1).any():
        log.info(
            "%s of the %s features were permuted in groups, and share their group's importance. A higher %s measures "
            "more of them alone.",
            *(f"{(group_sizes > 1).sum():,}", f"{len(group_sizes):,}", option("effort")),
        )
    names = names or [f"f{number}" for number in range(1, len(importances) + 1)]
    covariates = covariate_importances(probe)
    importances = np.append(importances, list(covariates.values()))
    return _best_first({"feature": np.array([*names, *covariates]), "importance": importances})


def kind_table(probe: Probe, column: str, values: np.ndarray) -> pa.Table:
    """Return each value of an instance column, its `importance` and its number of `instances`, best first."""
    names, kinds = np.unique(values.astype(str), return_inverse=True)
    if not 1 < len(names) <= _MOST_KINDS:
        raise InputError(
            f"{option('by')} needs a column that sorts instances into 2 to {_MOST_KINDS} kinds, such as cell types; "
            f"{column!r} has {len(names):,}."
        )
    if (kinds == kinds[probe.bags.offsets[probe.bags.owners]]).all():
        raise InputError(f"{option('by')} needs a column that varies within bags; {column!r} describes whole bags.")
    found = {"importance": kind_importances(probe, kinds, len(names)), "instances": np.bincount(kinds)}
    return _best_first({"kind" if column in found else column: names} | found)


def _best_first(columns: dict[str, np.ndarray]) -> pa.Table:
    return pa.table(columns).take(np.argsort(-columns["importance"], kind="stable"))
