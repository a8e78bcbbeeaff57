"""Noticing a label that is a censored time, which regression would take for exact."""

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.roles import named_like
from milpipe.errors import Question, option

_TIME = (
    r"(.* )?(surviv\w*|\w*time|days?|weeks?|months?|years?|duration|follow ?up|fu|tte|os|pfs|pfi|dfs|dfi|dss|rfs|efs)"
    r"( .*)?"
)
_CENSORED = r"(.* )?cens\w*( .*)?"
_EVENT = r"(.* )?(events?|f?status|fustat|dead|death|died|deceased|observed|recurrence|relapse)( .*)?|os|pfi|dfi|dss"


def ask_about_survival_times(dataset: Dataset, features: dict[str, np.ndarray]) -> None:
    """Raise `Question` if the label looks like a survival time, and an unused column or a feature like its event.

    `features` are those that are constant within bags.
    """
    y, labels = dataset.require_labels(), dataset.columns.get("label", ())
    is_quantity = y.ndim == 1 and y.dtype.kind in "iuf" and y.min() >= 0 and len(np.unique(y)) > 2
    if dataset.target or dataset.events is not None or not (is_quantity and labels and named_like(labels[0], _TIME)):
        return
    for name, values in (dataset.bag_columns | features).items():
        if named_like(name, _CENSORED, _EVENT) and len(set(values.tolist()) - {""}) == 2:
            raise Question(
                f"The label {labels[0]!r} looks like a survival time, and regression would take censored times for "
                f"exact. Does column {name!r} say which they are? Then pass {option('time', labels[0])}, with "
                f"{option('event', name)} if 1 marks an event, or {option('censored', name)} if 1 marks a censored "
                f"time. For plain regression, pass {option('target', 'regression')}."
            )
