"""Write out the table that a plan implies."""

import math
from typing import Any

import numpy as np
import pandas as pd

from auditor.arrays import Floats, Ints, Mask, spread_out
from auditor.errors import OptionError
from auditor.plans.plan import MAX_PLAN_ROWS, Plan


def _attendance(plan: Plan, sites: int, periods: int) -> tuple[Ints, Ints]:
    """Return the site and the period of each site visit."""
    period, place = np.divmod(np.arange(sites * periods), sites)
    if plan.revisit == "rotating":
        return place + period * math.ceil(sites / plan.stay), period
    core = {"all": sites, "new": 0, "core": plan.core or 0}[plan.revisit]
    return np.where(place < core, place, place + period * (sites - core)), period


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
    points = np.column_stack([east / max(across - 1, 1), north / max(north.max(), 1)]) * extent
    # Sites that enter in different periods are interleaved, not laid out region by region.
    return np.asarray(points if plan.revisit == "all" else rng.permutation(points))


def _kept(plan: Plan, unit: Ints, period: Ints, rng: np.random.Generator) -> Mask:
    """Drop missed visits, and those after a unit leaves. Its first visit always takes place."""
    first = np.full(unit.max() + 1, period.max())
    np.minimum.at(first, unit, period)
    nth = period - first[unit]
    stays = rng.geometric(plan.dropout, len(first))[unit] if plan.dropout else np.inf
    return np.asarray((nth == 0) | ((nth < stays) & (rng.random(len(unit)) >= plan.missed)))


def _labels(prefix: str, codes: Ints) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(codes, pd.Index([f"{prefix}{i + 1}" for i in range(codes.max() + 1)]))


def plan_table(plan: Plan, points: Floats | None, *, degrees: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return one draw of a plan's table, and the options that read it. ``points`` are those of its locations file."""
    rng, periods = np.random.default_rng(plan.seed), max(len(plan.visits), 1)
    sites = plan.sites or (0 if points is None else len(points))
    if (plan.subjects or sites) * periods * plan.replicates > MAX_PLAN_ROWS:
        raise OptionError(f"This plan has more rows than the limit of {MAX_PLAN_ROWS:,}.")
    unit, period = _attendance(plan, plan.subjects or sites, periods)
    site = unit % sites if plan.subjects and sites else unit
    total = int(site.max()) + 1
    if points is not None and len(points) < total:
        raise OptionError(f"The plan needs {total:,} sites in all, but its locations file has {len(points):,}.")
    if plan.layout:
        points = _layout(plan, total, rng).round(6 - math.floor(math.log10(np.max(plan.extent))))
    elif points is not None:
        points = points[spread_out(len(points), total)]

    frame = pd.DataFrame(index=range(len(unit)))
    roles: dict[str, Any] = dict.fromkeys(("subject", "site", "time", "x", "y", "lon", "lat"))
    if plan.subjects:
        frame["subject"], roles["subject"] = _labels("P", unit), "subject"
    if sites:
        frame["site"], roles["site"] = _labels("S", site), "site"
    if points is not None:
        axes = ["lon", "lat"] if degrees else ["x", "y"]
        frame[axes], roles = points[site], roles | dict(zip(axes, axes, strict=True))
    if plan.arms or plan.stepped_wedge:
        frame["arm"], roles["treatment"] = _arms(plan, unit, site, period, sites), ("arm",)
    kept = _kept(plan, unit, period, rng)
    if plan.visits:
        windows = np.broadcast_to(plan.window, periods) * np.append(
            isinstance(plan.window, tuple) or not plan.subjects, np.ones(periods - 1)
        )
        # Whole-number schedules with windows of a few units are kept to whole units, as days are.
        whole = not np.any(np.array([*plan.visits, *windows]) % 1) and windows.max() >= 2
        offset = rng.uniform(-1, 1, len(unit)) * windows[period]
        time = np.array(plan.visits)[period] + (offset.round() if whole else np.trunc(offset * 1e4) / 1e4)
        frame["time"], roles["time"] = time.round(9), "time"
        if windows.any():
            roles["schedule"] = ",".join(f"{t:f}±{w:f}" for t, w in zip(plan.visits, windows, strict=True))
        if plan.entry or plan.end is not None:
            frame["calendar_time"] = (time + rng.uniform(0, plan.entry, unit.max() + 1)[unit]).round(4)
            kept &= frame["calendar_time"].to_numpy() <= (np.inf if plan.end is None else plan.end)
    if not kept.any():
        raise OptionError("The plan ends before its first visit.")
    order = np.lexsort((period, unit))
    rows = np.repeat(order[kept[order]], plan.replicates)
    return frame.iloc[rows].reset_index(drop=True), roles | {"nested": ()}


def _arms(plan: Plan, unit: Ints, site: Ints, period: Ints, sites: int) -> "pd.Categorical[str]":
    if plan.stepped_wedge:
        # Every site starts as a control, and an equal share crosses over at each later visit.
        return pd.Categorical(np.where(period > site % (len(plan.visits) - 1), "treated", "control"))
    names = np.array([f"arm {i + 1}" for i in range(plan.arms)] if isinstance(plan.arms, int) else plan.arms)
    within_sites = plan.subjects and sites and plan.randomise == "subject"
    turn = unit // sites + site if within_sites else site
    return pd.Categorical(names[turn % len(names)])
