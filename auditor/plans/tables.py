"""Write out the table that a plan implies, as cells with their numbers of rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditor.arrays import Array, Floats, Ints, combine, levels, spread_out
from auditor.errors import OptionError
from auditor.plans.attendance import Attendance, windows_of
from auditor.plans.chance import Chance
from auditor.plans.grammar import parts_of
from auditor.plans.plan import BASELINE, Plan
from auditor.plans.schedule import Schedule, check_size, grouped_cells, scheduled

EACH_ROW = "each-row"


@dataclass(frozen=True, eq=False)
class PlanTable:
    """The distinct ``cells`` of a plan, the ``rows`` in each, and the ``options`` that read them."""

    cells: pd.DataFrame
    rows: Ints
    options: dict[str, Any]

    def written_out(self) -> pd.DataFrame:
        """Return the table with every row."""
        return self.cells.iloc[np.repeat(np.arange(len(self.rows)), self.rows)].reset_index(drop=True)


def plan_table(plan: Plan, chance: Chance, points: Floats | None, *, degrees: bool) -> PlanTable:
    """Return a plan's table. ``points`` are those of its locations file."""
    schedule = scheduled(plan, plan.sites or (0 if points is None else len(points)), chance)
    columns = {name: _unit_column(schedule, name) for name in plan.unit_names}
    options: dict[str, Any] = dict.fromkeys(("time", "x", "y", "lon", "lat"))
    if (places := _places(schedule, points, chance.rng)) is not None:
        for axis, name in enumerate(("lon", "lat") if degrees else ("x", "y")):
            columns[name], options[name] = places[schedule.codes["site"], axis], name
    for name, labels in schedule.labels.items():
        columns[name] = _treatment_column(schedule.codes[name], labels)

    attendance = Attendance(schedule, chance)
    kept = attendance.kept()
    if plan.times:
        columns[plan.time], options["time"] = attendance.times(), plan.time
        options |= _schedule_option(plan)
    if plan.entry or plan.end is not None:
        columns["calendar_time"] = (columns[plan.time] + attendance.entries()).round(4)
        kept &= columns["calendar_time"] <= (np.inf if plan.end is None else plan.end)
    if plan.baseline:
        columns[BASELINE] = attendance.baselines()
        kept &= schedule.period > 0
    if not kept.any():
        raise OptionError("The plan ends before its first visit.")

    rows = _replicates(schedule, chance)
    check_size(rows.sum(dtype=float))
    order = np.lexsort((schedule.period, attendance.unit))
    order = order[kept[order]]
    cells = pd.DataFrame({name: values[order] for name, values in columns.items()})
    return PlanTable(cells, rows[order], options | _roles(schedule, int(rows.sum())))


def _unit_column(schedule: Schedule, name: str) -> Any:
    codes, unit = schedule.codes[name], (schedule.plan.units or {}).get(name)
    numbers = pd.RangeIndex(1, levels(codes) + 1).astype(str)
    if unit is None:
        return pd.Categorical.from_codes(codes, ("P" if name == "subject" else "S") + numbers)
    if unit.only:
        codes = np.where(grouped_cells(schedule, name, unit.only), codes, -1)
    # As a categorical, a unit is a factor in any formula.
    return pd.Categorical.from_codes(codes, numbers)


def _treatment_column(codes: Ints, labels: list[str]) -> Any:
    """Return numbers where every label is one, and otherwise a factor with its levels in the plan's order."""
    numbers: Array = pd.to_numeric(np.array(labels, dtype=object), errors="coerce")
    if np.isfinite(numbers).all() and len(set(numbers)) == len(labels):
        return numbers[codes]
    return pd.Categorical.from_codes(codes, pd.Index(labels))


def _replicates(schedule: Schedule, chance: Chance) -> Ints:
    """Return the rows of each cell. Where they vary, they do so between the sites or, lacking those, the first unit."""
    plan = schedule.plan
    cluster = schedule.combined(plan.with_role("site") or plan.unit_names[0])
    return chance.sizes(plan.replicates, plan.replicates_cv, schedule.strata(cluster))[cluster]


def _places(schedule: Schedule, points: Floats | None, rng: np.random.Generator) -> Floats | None:
    plan = schedule.plan
    if points is None and not plan.layout:
        return None
    sites = levels(schedule.codes["site"])
    if points is None:
        return _layout(plan, sites, rng).round(6 - math.floor(math.log10(np.max(plan.extent))))
    if len(points) < sites:
        raise OptionError(f"The plan needs {sites:,} sites in all, but its locations file has {len(points):,}.")
    return points[spread_out(len(points), sites)]


def _layout(plan: Plan, n: int, rng: np.random.Generator) -> Floats:
    extent = np.broadcast_to(plan.extent, 2).astype(float)
    if plan.layout == "random":
        return rng.uniform(0, extent, (n, 2))
    if plan.layout == "clusters":
        centres = rng.uniform(0, extent, (plan.clusters or math.ceil(n / 5), 2))
        radius = (plan.cluster_radius or extent.max() / 30) * np.sqrt(rng.random(n))
        angle = rng.uniform(0, 2 * np.pi, n)
        return np.asarray(centres[np.arange(n) % len(centres)] + (radius * [np.cos(angle), np.sin(angle)]).T)
    across = n if plan.layout == "transect" else min(n, math.ceil(math.sqrt(n * extent[0] / extent[1])))
    north, east = np.divmod(np.arange(n), across)
    points = np.column_stack([east / max(across - 1, 1), north / max(int(north.max()), 1)]) * extent
    # Sites that enter in different periods are interleaved, not laid out region by region.
    return np.asarray(points if plan.revisit == "all" else rng.permutation(points))


def _schedule_option(plan: Plan) -> dict[str, str]:
    visits = list(zip(plan.times, windows_of(plan), strict=True))
    if plan.baseline:
        visits = visits[1:]
    if len(visits) < 2 or not any(window for _, window in visits):
        return {}
    return {"schedule": ",".join(f"{time:.12g}±{window:.12g}" for time, window in visits)}


def _roles(schedule: Schedule, rows: int) -> dict[str, Any]:
    """Return the role of each column, and what each treatment was given to."""
    plan, units = schedule.plan, schedule.plan.units or {}
    subject, site = plan.with_role("subject"), plan.with_role("site")
    groups = [name for name in units if name not in (subject, site) and levels(combine(schedule.codes[name])) < rows]
    assigned = []
    for name, treatment in (plan.treatments or {}).items():
        parts = parts_of(treatment.unit)
        by_row = levels(schedule.combined(treatment.unit)) == rows and parts != [subject]
        if by_row and len(parts) > 1 and not treatment.blocks:
            # Counterbalancing is no randomisation of single rows, so the effect may vary between its units.
            continue
        if by_row:
            assigned.append(f"{name}={EACH_ROW}")
        elif parts != [plan.time] and not any(units[part].only for part in parts if part in units):
            assigned.append(f"{name}={':'.join(parts)}")
    return {
        "subject": subject,
        "site": site,
        "group": tuple(groups),
        "treatment": tuple(schedule.labels),
        "assigned": tuple(assigned),
        "fixed": (BASELINE,) if plan.baseline else (),
    }
