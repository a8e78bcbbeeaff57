"""A fit, in words."""

import numpy as np

from milpipe.learners.auto.plan import APPROXIMATIONS, EXTRA_SHARE, PAIRS, Omission, Plan
from milpipe.learners.auto.portfolio import Evidence
from milpipe.learners.auto.task import Task

_LEAST_SHOWN = 0.02  # of the weight


def account_of(plan: Plan, evidence: Evidence, task: Task) -> str:
    n_bags, n_groups = len(task.groups), task.groups.max() + 1
    unit = "one bag" if n_groups == n_bags else f"one of {n_groups:,} groups"
    variance = task.losses(np.broadcast_to(task.mean, task.targets.shape)).mean() or 1.0
    explained = 1 - task.losses(evidence.members).mean(axis=1) / variance
    together = 1 - task.losses(evidence.combined).mean() / variance
    shares = (evidence.weights / evidence.weights.sum(axis=0)).mean(axis=1)
    shown = [member for member in np.argsort(-shares, kind="stable") if shares[member] >= _LEAST_SHOWN]
    n_used = np.count_nonzero(shares)

    rows: list[tuple[str, ...]] = [("Weight", "R²", "View", "Features")]
    rows += [(f"{shares[member]:.0%}", f"{explained[member]:.2f}", *evidence.names[member]) for member in shown]
    if n_used > len(shown):
        rows.append((f"{1 - shares[shown].sum():.0%}", "", f"{n_used - len(shown)} more", ""))
    rows.append(("", f"{together:.2f}", "together", ""))
    width = max(len(row[2]) for row in rows)
    lines = [
        f"auto tried {len(shares)} views of {n_bags:,} bags and combines {n_used}. "
        f"Estimated cost: {_seconds(plan.seconds)} of a budget of {_seconds(plan.budget)}.",
        *(f"{weight:>6}  {fit:>5}  {view:{width}}  {scaling}".rstrip() for weight, fit, view, scaling in rows),
        f"R² is the share of the target's variance explained out of fold, mostly by leaving out {unit} at a time.",
    ]
    if together < 4 / n_groups:  # about what the luckiest of many useless views reaches
        lines.append("That is no better than chance: no view of these bags tells much about their targets.")
    if not plan.is_exact:
        lines.append(approximation_notice(plan))
    return "\n".join(lines + [_omission(omission, plan) for omission in plan.omitted])


def approximation_notice(plan: Plan) -> str:
    seconds = next(omission.seconds for omission in plan.omitted if omission.step.source == PAIRS)
    used = [f"{step.source} ({step.width} numbers a bag)" for step in plan.steps if step.source in APPROXIMATIONS]
    reason = "do not fit in memory" if seconds is None else f"(about {_seconds(seconds)}) do not fit the budget"
    outcome = f"auto approximates them with {', '.join(used)}" if used else "auto does without them"
    return f"Exact tables over all pairs of instances {reason}, so {outcome}."


def _omission(omission: Omission, plan: Plan) -> str:
    step, seconds = omission
    is_part = any(taken.name == step.name for taken in plan.steps)
    what = f"{len(step.views)} of the views on {step.name}" if is_part else step.name
    if seconds is None:
        return f"Left out: {what}, too large for memory."
    rule = f"; it seldom matters, so it gets {EXTRA_SHARE:.1%} of the budget at most" if step.is_extra else ""
    return f"Left out: {what}, about {_seconds(seconds)}{rule}."


def _seconds(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
