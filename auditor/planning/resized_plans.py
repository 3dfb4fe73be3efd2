"""A plan with other numbers of units, visits or replicates."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_part

from auditor.arrays import generator, levels
from auditor.errors import AuditorError, OptionError
from auditor.inference.power import Trial
from auditor.inference.power_results import Size
from auditor.inference.questions import Questions
from auditor.pipeline import AuditedDesign
from auditor.planning.layouts import forecaster_of_plan, layouts_of
from auditor.planning.sizes import REPLICATES, step_for
from auditor.plans.chance import Chance
from auditor.plans.grammar import Treatment, parts_of
from auditor.plans.plan import Plan
from auditor.plans.schedule import scheduled


class PlanResizer:
    """Gives the expected table of one plan at other sizes, just as if the plan had been edited."""

    def __init__(self, audited: AuditedDesign, plan: Plan) -> None:
        self.audited, self.plan, self.layouts = audited, plan, layouts_of(audited)
        self.unit_names, self.time = plan.unit_names, plan.time if plan.times else None
        site = audited.measured.design.site
        self.sites = plan.sites or (site.size if plan.locations and site else 0)

    def size(self, name: str, beside: Size | None = None) -> Size:
        """Return how one thing is counted. Subjects are counted in each site where the sites have the treatment."""
        plan = self.plan
        if name == REPLICATES:
            return Size(name, "replicates", _typical(plan.replicates))
        if name == self.time:
            if plan.sequences and not plan.sequences.are_panels:
                raise OptionError("The matrix of sequences fixes the periods. Compare plans with other matrices.")
            return Size(name, "times", len(plan.times), self._step(name))
        if unit := (plan.units or {}).get(name):
            parents = levels(scheduled(plan, self.sites, Chance(generator(), expected=True)).combined(unit.within))
            return Size(name, "levels", _typical(unit.count), self._step(name), unit.within, parents)
        if name == "site":
            return Size(name, "levels", self.sites, self._step(name), None if plan.revisit == "all" else plan.time)
        assert plan.subjects is not None
        if self.sites and (self._step("site") > 1 or (beside and beside.name == "site")):
            return Size(name, "levels", round(plan.subjects / self.sites), self._step(name), "site", self.sites)
        return Size(name, "levels", plan.subjects, self._step(name))

    def _step(self, name: str) -> int:
        """Return the number of levels that holds every allocation to a unit."""
        plan, ratios = self.plan, list[tuple[int, ...]]()
        if plan.arms and name == (plan.randomise if plan.subjects else "site"):
            ratios.append(_ratio(plan.arms, plan.allocation))
        if plan.stepped_wedge and name == "site":
            ratios.append(_ratio(len(plan.times) - 1, ()))
        if plan.sequences and name == plan.sequenced:
            ratios.append(_ratio(len(plan.sequences.matrix), plan.sequences.ratio))
        ratios += [
            _ratio(one.levels, one.ratio) for one in (plan.treatments or {}).values() if name in _spread_over(one)
        ]
        return math.prod(map(step_for, ratios))

    def records_at(self, counts: Mapping[Size, int]) -> float:
        """Return about how many records the design would have."""
        growth = math.prod(n / size.now for size, n in counts.items() if size.kind != "replicates")
        return len(self.audited.measured.design) * len(self.layouts) * growth

    def trials(self, counts: Mapping[Size, int]) -> list[Trial]:
        """Return the plan with some counts changed, in each of its random layouts; none if it is then impossible."""
        plan = self.plan
        # Sites come before their subjects, whose number they change.
        for size in sorted(counts, key=lambda size: size.name != "site"):
            plan = self.resized(plan, size, counts[size])
        try:
            forecasters = [forecaster_of_plan(self.audited, plan, layout) for layout in self.layouts]
            records = [forecaster.records for forecaster in forecasters]
            trials = [Trial(one.all, Questions(one.design, one.mean), one.outcome) for one in records]
            return [trial for trial in trials if trial.questions.contrasts]
        except AuditorError:
            return []

    def resized(self, plan: Plan, size: Size, n: int) -> Plan:
        """Return a plan with one count changed. More sites bring their subjects."""
        if size.kind == "replicates":
            return replace(plan, replicates=_scaled(plan.replicates, n))
        if size.kind == "times":
            return _with_visits(plan, n)
        if plan.units and (unit := plan.units.get(size.name)):
            return replace(plan, units=plan.units | {size.name: replace_part(unit, count=_scaled(unit.count, n))})
        if size.name == "subject":
            return replace(plan, subjects=n * (plan.sites or self.sites) if size.parent else n)
        return replace(plan, sites=n, subjects=plan.subjects and max(round(plan.subjects * n / self.sites), 1))


def _spread_over(treatment: Treatment) -> set[str]:
    """Return the units among whose levels a treatment is shared out. Each block holds all of it."""
    return set(parts_of(treatment.unit)) - set(parts_of(treatment.blocks))


def _ratio(names: int | tuple[str | float, ...], ratio: tuple[int, ...]) -> tuple[int, ...]:
    return ratio or (1,) * (names if isinstance(names, int) else len(names))


def _typical(count: int | tuple[int, ...]) -> int:
    return round(float(np.mean(count)))


def _scaled(count: int | tuple[int, ...], n: int) -> int | tuple[int, ...]:
    return n if isinstance(count, int) else tuple(max(round(one * n / _typical(count)), 1) for one in count)


def _with_visits(plan: Plan, n: int) -> Plan:
    """Return a plan cut short, or carried on at its last gap and with its last window."""
    times, more = plan.times, range(1, n - len(plan.times) + 1)
    gap = times[-1] - times[-2] if len(times) > 1 else 1
    window = (*plan.window[:n], *(plan.window[-1] for _ in more)) if isinstance(plan.window, tuple) else plan.window
    return replace(plan, visits=(*times[:n], *(times[-1] + gap * i for i in more)), window=window)
