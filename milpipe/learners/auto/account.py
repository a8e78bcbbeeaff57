"""The account of a fit, in words."""

import numpy as np

from milpipe.errors import listing
from milpipe.learners.auto.budget import EXTRA_SHARE, Plan, longest_pass
from milpipe.learners.auto.covariates import Joined
from milpipe.learners.auto.loss import SquaredLoss
from milpipe.learners.auto.stacking import weight_shares
from milpipe.learners.auto.steps import APPROXIMATE, ATTENTION, EXACT, PROTOTYPES
from milpipe.learners.auto.trial import SETTLED, Trial

_LEAST_SHOWN = 0.02  # Views with a smaller share of the weight share one line.
_FEW_GROUPS = 200


def weight_lines(trial: Trial, weights: np.ndarray, combined: np.ndarray) -> list[str]:
    """Return a table of the views with their weights, and how well they and their combination predict.

    `combined` holds the combination's out-of-fold predictions, measured from the targets' mean.
    """
    names, data = [(view.name, step.scaling) for step in trial.steps for view in step.views], trial.plan.data
    explained, together = trial.loss.explained(trial.left_out), trial.loss.explained(combined)
    shares = weight_shares(weights)
    shown = [view for view in np.argsort(-shares, kind="stable") if shares[view] >= _LEAST_SHOWN]
    n_used, n_groups = np.count_nonzero(shares), len(data.group_sizes)

    rows: list[tuple[str, ...]] = [("Weight", "R²", "View", "Scaling")]
    rows += [(f"{shares[view]:.0%}", f"{explained[view]:.2f}", *names[view]) for view in shown]
    if n_used > len(shown):
        rows.append((f"{1 - shares[shown].sum():.0%}", "", f"{n_used - len(shown)} more", ""))
    rows.append(("", f"{together:.2f}", "together", ""))
    width = max(len(row[2]) for row in rows)
    unit = "one bag" if n_groups == data.n_bags else f"one of {n_groups:,} groups"
    return [
        f"auto tried {len(shares)} view{'s' if len(shares) > 1 else ''} of {data.n_bags:,} bags and combines {n_used}. "
        f"Estimated cost: {_seconds(trial.seconds)} of a budget of {_seconds(trial.plan.budget)}.",
        *(f"{weight:>6}  {fit:>5}  {view:{width}}  {scaling}".rstrip() for weight, fit, view, scaling in rows),
        f"R² is the share of the target's variance explained out of fold, mostly by leaving out {unit} at a time.",
    ]


def covariate_line(loss: SquaredLoss, joined: Joined) -> str:
    """Return how well the covariates predict, alone and with the bags."""
    alone, together = loss.explained(np.array([joined.alone, joined.together]))
    names = listing(list(joined.views.encoder.by_name))
    return f"The covariates ({names}) have an R² of {alone:.2f} alone, and {together:.2f} with the bags."


def advice_lines(plan: Plan, loss: SquaredLoss, combined: np.ndarray) -> list[str]:
    """Return what to try, if the `combined` out-of-fold predictions are no better than chance."""
    data, omitted, n_groups = plan.data, plan.omitted, len(plan.data.group_sizes)
    # Bags of one group count apart where their targets differ.
    n_independent = len(np.unique(np.column_stack([loss.groups, loss.targets]), axis=0))
    if loss.explained(combined) >= 4 / n_independent:  # The luckiest of many useless views reaches about this.
        return []
    advice = []
    if ATTENTION in omitted:
        advice.append("The method Attention, which was left out here. It finds a few telling instances in large bags.")
    if seconds := sum(seconds or 0.0 for step, seconds in omitted.items() if not step.is_extra):
        advice.append(f"A larger budget. The views that it left out take about {_seconds(seconds)}.")
    if plan.is_thrifty:
        advice.append("exhaustive=True, which fits in full every view that the budget pays for.")
    if n_groups < _FEW_GROUPS:
        unit = "bags" if n_groups == data.n_bags else "groups"
        advice.append(f"More {unit}. A weak or rare signal seldom shows in {n_groups}.")
    advice += [
        "Checking that each label belongs to its bag.",
        "Other features, such as another embedding, in which the instances that matter stand out.",
    ]
    verdict = "That is no better than chance could do: no view of these bags clearly tells their targets. Worth trying:"
    return [verdict, *(f"- {line}" for line in advice)]


def budget_lines(trial: Trial) -> list[str]:
    """Return what was approximated or left out, and why."""
    plan = trial.plan
    if len(trial.steps) < len(plan.steps):
        return [f"auto stopped early, since a view's R² reached {SETTLED}. With exhaustive=True it tries them all."]
    lines = [approximation_notice(plan)] if EXACT in plan.omitted else []
    if any(step.has_drafts for step in plan.steps):
        lines.append(f"Costly views were fitted roughly first, and the {trial.n_refits} most promising again in full.")
    for step, seconds in plan.omitted.items():
        is_part = any(taken.name == step.name for taken in plan.steps)
        what = f"{len(step.views)} of the views on {step.name}" if is_part else step.name
        why = "over the fixed limit on a table's memory" if seconds is None else f"about {_seconds(seconds)}"
        if step.is_extra and seconds is not None:
            why += f"; it seldom matters, so it gets {EXTRA_SHARE:.1%} of the budget at most"
        lines.append(f"Left out: {what}, {why}.")
    return lines


def approximation_notice(plan: Plan) -> str:
    """Return what takes the place of the exact tables, which the plan must omit."""
    seconds, kinds = plan.omitted[EXACT], {step.representation for step in (*APPROXIMATE, *PROTOTYPES)}
    stand_ins = [step for step in plan.steps if step.representation in kinds]
    used = dict.fromkeys(f"{step.representation.name} ({step.width} numbers a bag)" for step in stand_ins)
    if seconds is None:
        reason = "exceed the fixed limit on a table's memory"
    elif plan.is_thrifty:
        reason = (
            f"(about {_seconds(seconds)}) cost more than the {_seconds(longest_pass(plan.budget))} allowed for a pass"
        )
    else:
        reason = f"(about {_seconds(seconds)}) do not fit the budget"
    outcome = f"auto approximates them with {', '.join(used)}" if used else "auto does without them"
    return f"Exact tables over all pairs of instances {reason}, so {outcome}."


def _seconds(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
