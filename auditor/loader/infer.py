"""Infer roles from structure and names together, and refuse where two readings really differ."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from auditor.arrays import Floats, Ints, centred_ranks, combine, determines, levels, recode, some_pairs
from auditor.design import FEWEST_LEVELS
from auditor.errors import InputError
from auditor.geometry import Locations
from auditor.loader import names
from auditor.loader.binding import model_groupings
from auditor.loader.infer_time import TimeColumns, Undecided, agree
from auditor.loader.numbers import parse_numbers
from auditor.loader.profiles import REPEATS, Profile
from auditor.loader.structure import Structure, keys
from auditor.loader.table import Table
from auditor.study import Study
from auditor.wording import listed, quoted


@dataclass(frozen=True)
class Choice:
    """Columns for some roles, and the reason for them."""

    roles: dict[str, Any]
    reason: str


class Inference:
    """The roles that one table suggests. ``in_formula`` are columns that a stated mean uses, and so are no groups."""

    def __init__(self, table: Table, study: Study, in_formula: Sequence[str] = ()) -> None:
        self.table, self.study, roles = table, study, study.roles
        self.structure = Structure(table, (roles.outcome, *roles.treatment, roles.trials, roles.exposure))
        self.times = TimeColumns(table, study, self.structure)
        self.fixed = {names.squashed(name) for name in (*roles.fixed, *in_formula)}
        self.chosen: list[Choice] = []
        self.parents: dict[str, str] = {}
        self.subject: Profile | None = None
        self.site: Profile | None = None
        self.groupings: list[Profile] = []

    def _undecided(self, role: str, options: Sequence[dict[str, Any]]) -> NoReturn:
        settled = {key: value for choice in self.chosen for key, value in choice.roles.items()}
        commands = []
        for roles in options:
            command = ["auditor", "report", self.study.source.table or "TABLE"]
            for option, columns in (settled | roles).items():
                for column in np.atleast_1d(columns):
                    command += [f"--{option}", column]
            commands.append(shlex.join(command))
        raise InputError(
            f"{self.table.source} can be read with more than one {role}. Run one of:\n  " + "\n  ".join(commands)
        )

    @cached_property
    def _axes(self) -> list[str]:
        return [name for name in self.structure.free if names.names_a_coordinate(name)]

    @cached_property
    def _likely_time(self) -> Ints | None:
        ranked = {name: rank for name, rank in self.times.ranked.items() if rank < 3}
        return self.times.codes(min(ranked, key=ranked.__getitem__)) if ranked else None

    def _codes(self, one: Profile) -> Ints:
        """Return a unit's codes, within any parent that its labels restart in."""
        parent = self.parents.get(one.name)
        return combine(self.structure.all[parent].codes, one.codes) if parent else one.codes

    def _named(self, nouns: list[str]) -> list[Profile]:
        """Return the columns that some nouns name and whose values bear that out, the best name and finest first."""
        structure = self.structure
        ranks = {
            one: rank for one in structure.free.values() if (rank := names.naming_rank(one.name, nouns)) is not None
        }
        supported = [one for one in ranks if structure.could_label(one) and structure.supports_name(one)]
        return sorted(supported, key=lambda one: (ranks[one], -one.levels))

    def _find_restarts(self) -> list[Profile]:
        """Record each grouping whose labels restart, and return the groupings that still have several rows a level."""
        sure, structure, kept = self.structure.groupings, self.structure, []
        for child in sure:
            free = (one for one in sure if one.name not in self.parents and one.name != child.name)
            parent = next((one for one in free if structure.restarts_in(child, one, self._likely_time)), None)
            if parent and child.name not in self.parents.values() and not self._is_crossed_by_model(child, parent):
                self.parents[child.name] = parent.name
            if len(self.table) >= REPEATS * levels(self._codes(child)):
                kept.append(child)
        return kept

    def _is_crossed_by_model(self, child: Profile, parent: Profile) -> bool:
        """Say whether the stated model groups by a column without its parent. Nesting it would change that model."""
        groupings = model_groupings(self.study)
        return any(child.name.casefold() in one and parent.name.casefold() not in one for one in groupings)

    def units(self) -> Ints | None:
        """Choose the subject and the site. Return the codes of what is followed, if anything repeats."""
        self.groupings = self._find_restarts()
        sites = [one for one in self._named(names.SITE_WORDS) if self._may_be_site(one)]
        subjects = [one for one in self._named(names.SUBJECT_WORDS) if one.levels > 2 or one.is_contiguous]
        subjects += [one for one in self.groupings if names.squashed(one.name) == "id"]
        repeating = [one for one in subjects if any(_alike(one, other) for other in self.groupings)]
        single = [one for one in subjects if not one.repeats]
        if repeating:
            self._choose_subject(repeating[0], "by its name")
        elif key := self._key(sites):
            if self._has_own_place(key):
                sites = [key]
            else:
                self._choose_subject(key, "since with the time it identifies a row")
        elif single:
            self._choose_subject(single[0], "by its name")
        if sites:
            # The finest of a hierarchy is the site.
            self.site = max(
                (one for one in sites if determines(self._codes(one), sites[0].codes)),
                key=lambda one: levels(self._codes(one)),
            )
            why = "by its name" if names.names_a_unit(self.site.name) else "since each has a place of its own"
            self.chosen.append(Choice({"site": self.site.name}, f"{quoted(self.site.name)} is the site, {why}."))
        units = [self._codes(one) for one in (self.subject, self.site) if one]
        return next((codes for codes in units if levels(codes) < len(self.table)), None)

    def _choose_subject(self, one: Profile, why: str) -> None:
        self.subject = one
        self.chosen.append(Choice({"subject": one.name}, f"{quoted(one.name)} is the subject, {why}."))

    def _may_be_site(self, one: Profile) -> bool:
        if one.repeats:
            return any(_alike(one, other) for other in self.groupings)
        source = self.study.source
        return one.values == "text" or len(self._axes) > 1 or bool(source.adjacency or source.sites or source.distances)

    def _has_own_place(self, unit: Profile) -> bool:
        axes = [self.structure.free[name] for name in self._axes[:2]]
        fixed = len(axes) == 2 and all(determines(unit.codes, axis.codes) for axis in axes)
        return fixed and levels(combine(*(axis.codes for axis in axes))) == unit.levels

    def _key(self, sites: list[Profile]) -> Profile | None:
        """Find the coarsest column of labels that keys the times, unless a site already does."""
        structure, ranked = self.structure, self.times.ranked
        labels = [one for one in structure.free.values() if one.repeats and structure.could_label(one)]
        for time in sorted(ranked, key=ranked.__getitem__)[:6]:
            at = self.times.codes(time)
            if levels(at) == len(at) or (ranked[time] >= 1 and levels(at) > len(at) / 3):
                continue
            # A name that only hints at time cannot also vouch for the unit.
            trusted = self.groupings if ranked[time] not in (-0.5, -0.25, 0, 2) else labels
            plausible = [one for one in trusted if one in self.groupings or self._could_be_followed(one)]
            found = [one for one in plausible if keys(self._codes(one), at)]
            if any(_alike(one, site) for one in found for site in sites):
                return None
            if found:
                return min(found, key=lambda one: (one not in self.groupings, one.levels))
        return None

    def _could_be_followed(self, one: Profile) -> bool:
        if one.is_yes_or_no or len(self.table) < 1.5 * one.levels or one.holds_years:
            return False
        return one.values == "text" or one.is_contiguous or (one.is_even and one.levels >= FEWEST_LEVELS)

    def time(self, unit: Ints | None) -> None:
        """Choose the time."""
        try:
            found = self.times.choose(unit, of_subjects=bool(self.subject))
            if found is None and unit is None and self.groupings:
                unit = self._codes(self.groupings[0])
                found = self.times.choose_shared(unit)
        except Undecided as rivals:
            self._undecided("time column", [{"time": name} for name in rivals.args])
        if found is None:
            return
        time, others = found
        reason = f"{quoted(time)} is the time, by its {'dates' if self.times.ranked.get(time, 0) < 0 else 'name'}"
        if unit is not None and not determines(unit, self.times.codes(time)):
            reason += ", and it changes within units"
        if others:
            reason += f"; {listed(map(quoted, others))} would say the same"
        self.chosen.append(Choice({"time": time}, f"{reason}."))

    def _pair(self, first: str, second: str, unit: Ints | None) -> tuple[dict[str, Any], Floats] | None:
        found = [
            [n for n in self._axes if re.fullmatch(names.COORDINATES[role], names.squashed(n))]
            for role in (first, second)
        ]
        if not all(found):
            return None
        columns = [self.table[options[0]] for options in found]
        parsed = [parse_numbers(self.table, column, self.study) for column in columns]
        if any(bad.mean() > 0.5 for _, bad in parsed):
            return None
        points = np.column_stack([values[column.codes] for column, (values, _) in zip(columns, parsed, strict=True)])
        # A bare x and y may be a covariate and a response, which do not stay put within a unit.
        if names.squashed(columns[1].name) == "y" and (len(columns[1].values) < 3 or not _stays_put(points, unit)):
            return None
        if unit is None and names.squashed(columns[1].name) == "y" and _is_a_response(points):
            return None
        return {first: columns[0].name, second: columns[1].name}, points

    def coordinates(self, unit: Ints | None = None) -> None:
        """Choose the coordinates, preferring longitude and latitude, whose unit is known."""
        degrees, plane = self._pair("lon", "lat", unit), self._pair("x", "y", unit)
        also = ""
        if degrees and plane:
            known = np.flatnonzero(np.isfinite(degrees[1] + plane[1]).all(axis=1))
            a, b = (known[positions] for positions in some_pairs(len(known), 2000))
            apart = Locations(degrees[1], geographic=True).distance(a, b), Locations(plane[1]).distance(a, b)
            if not agree(*map(centred_ranks, apart)):
                self._undecided("pair of coordinates", [degrees[0], plane[0]])
            also = f"; {listed(map(quoted, plane[0].values()))} give the same places"
        if found := degrees or plane:
            kind = "longitude and latitude" if degrees else "projected coordinates"
            self.chosen.append(
                Choice(found[0], f"{listed(map(quoted, found[0].values()))} are {kind}, by their names{also}.")
            )

    def groups(self) -> None:
        """Take every other column that surely labels groups, and say which labels restart."""
        units = [one for one in (self.subject, self.site) if one]
        times = [self.times.codes(choice.roles["time"]) for choice in self.chosen if "time" in choice.roles]
        groups = [
            one.name
            for one in reversed(self.groupings)
            if not any(_alike(one, unit) for unit in units)
            and not any(determines(time, one.codes) for time in times if levels(time) < len(time))
            and (names.squashed(one.name) not in self.fixed or one.name in self.parents.values())
        ]
        if groups:
            reason = f"Rows are grouped by {listed(map(quoted, groups))}, whose labels repeat."
            self.chosen.append(Choice({"group": tuple(groups)}, reason))
        used = {*groups, *(unit.name for unit in units)}
        if nested := {child: parent for child, parent in self.parents.items() if child in used}:
            reason = " ".join(f"The labels of {quoted(c)} start again in each {quoted(p)}." for c, p in nested.items())
            pairs = (*self.study.roles.nested, *(f"{child}:{parent}" for child, parent in nested.items()))
            if not self.study.roles.nested:
                self.chosen.append(Choice({"nested": pairs}, reason))

    def places(self, unit: Ints | None) -> None:
        """Choose the coordinates, unless they are given."""
        if not (self.study.roles.x or self.study.roles.lon or self.study.source.sites):
            self.coordinates(unit)

    def study_with_roles(self) -> Study:
        """Return the study with the chosen roles, and note the reasons."""
        self.table.notes.extend(choice.reason for choice in self.chosen)
        return self.study.with_options(
            **{role: column for choice in self.chosen for role, column in choice.roles.items()}
        )


def _alike(a: Profile, b: Profile) -> bool:
    return a is b or (a.levels == b.levels and determines(a.codes, b.codes))


def _is_a_response(points: Floats) -> bool:
    """Say whether y follows x as closely as a response does."""
    x, y = points[np.isfinite(points).all(axis=1)].T
    if len(x) < 5 or not (np.ptp(x) and np.ptp(y)):
        return False
    return bool(abs(np.corrcoef(x, y)[0, 1]) > 0.9)


def _stays_put(points: Floats, unit: Ints | None) -> bool:
    known = np.isfinite(points).all(axis=1)
    if unit is None or not known.any():
        return True
    within, y = recode(unit[known]), points[known, 1]
    scatter = y - (np.bincount(within, y) / np.bincount(within))[within]
    return bool(np.median(np.abs(scatter)) <= 0.02 * y.std())


def infer_roles(table: Table, study: Study) -> Study:
    """Return the study with the roles that the table suggests."""
    inference = Inference(table, study)
    unit = inference.units()
    inference.time(unit)
    inference.places(unit)
    inference.groups()
    if inference.chosen or study.has_roles or study.roles.assigned:
        return inference.study_with_roles()
    message = (
        f"Cannot tell who, where or when from the columns of {table.source}: {listed(inference.structure.free, 15)}.\n"
    )
    if possible := [one.name for one in inference.structure.possible]:
        message += (
            f"The labels of {listed(map(quoted, possible))} repeat, but could be units or the levels of a factor. "
            "Give units with --group, and what is compared with --treatment.\n"
        )
    raise InputError(
        f"{message}Name the roles with --subject, --site, --time, --x and --y, or --group. For one column per visit, "
        "use --wide."
    )


def clear_roles(table: Table, study: Study, in_formula: Sequence[str]) -> Study:
    """Return the study with those roles that leave no doubt."""
    inference = Inference(table, study, in_formula)
    unit = inference.units()
    with suppress(InputError):
        inference.time(unit)
    with suppress(InputError):
        inference.places(unit)
    inference.groups()
    return inference.study_with_roles()
