"""The validated table. The loader builds it; everything afterwards trusts it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from auditor.arrays import Floats, Ints, Mask, determines, distinct_pairs, levels, smallest
from auditor.geometry import Locations
from auditor.model.covariance import Covariance
from auditor.model.expressions import Expression
from auditor.model.mean import Contrast, Mean

# Days in each unit of time. Months and years are the Julian averages.
DAYS = {
    "milliseconds": 1 / 86_400_000,
    "seconds": 1 / 86_400,
    "minutes": 1 / 1440,
    "hours": 1 / 24,
    "days": 1.0,
    "weeks": 7.0,
    "months": 365.25 / 12,
    "years": 365.25,
}
UNKNOWN_TIME_UNIT = "time units"
UNKNOWN_DISTANCE_UNIT = "distance units"
# A site with fewer subjects than this may be a home, so its label and place are theirs.
PUBLIC_SITE_SUBJECTS = 5
# A treatment follows time when its share differs this much between the early and the late half of the times.
TREATMENT_SHIFT = 0.25
MOST_PERIOD_EFFECTS = 60
# With fewer levels than this, a variance is often estimated as zero, and fixed effects serve better.
FEWEST_LEVELS = 5
# Findings point to this many input rows at most.
ROWS_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of labels as codes from zero, without holes, in the order of its labels.

    ``ordered`` says whether that order means something. ``columns`` are those that it combines, if there are several.
    ``ungrouped`` names a treatment and those of its levels in which this column is blank. There, each subject or
    row is a level by itself.
    """

    name: str
    codes: Ints
    labels: pd.Index[str]
    ordered: bool = False
    columns: tuple[str, ...] = ()
    ungrouped: tuple[str, tuple[str, ...]] | None = None

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.labels)

    @classmethod
    def numbered(cls, columns: tuple[str, ...], codes: Ints) -> Factor:
        """Return a grouping of some columns whose labels are never shown."""
        labels = pd.RangeIndex(1, levels(codes) + 1).astype(str)
        return cls(":".join(columns), codes, labels, columns=columns if len(columns) > 1 else ())


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column of numbers, as codes into its ``distinct`` values."""

    name: str
    codes: Ints
    distinct: Floats

    @property
    def values(self) -> Floats:
        """The number of each record."""
        return self.distinct[self.codes]


@dataclass(frozen=True)
class Stated:
    """What the user stated of the model, in the table's own spelling.

    ``written`` is the text, where that is in another package's notation, and ``notes`` say how it was read.
    ``response`` is the outcome, where that is more than a column as it stands.
    """

    mean: Mean | None = None
    covariance: Covariance | None = None
    contrasts: tuple[Contrast, ...] = ()
    written: str | None = None
    notes: tuple[str, ...] = ()
    response: Expression | None = None
    truth: Covariance | None = None


@dataclass(frozen=True, eq=False)
class Clock:
    """Each record's time, as a code into the sorted distinct ``values``.

    Where the column held dates, ``dates`` matches ``values``, which count from the earliest.
    ``on_calendar`` is true for dates, and for numbers that stand for them.
    """

    name: str
    codes: Ints
    values: Floats
    unit: str = UNKNOWN_TIME_UNIT
    dates: pd.DatetimeIndex | None = None
    on_calendar: bool = False


@dataclass(frozen=True)
class Planned:
    """A declared schedule: increasing times, and how far a visit may fall from each."""

    times: tuple[float, ...]
    windows: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Space:
    """Where each site is: ``of_site`` indexes ``locations``; ``drift`` is its farthest record from there."""

    locations: Locations
    of_site: Ints
    drift: Floats
    unit: str = UNKNOWN_DISTANCE_UNIT


@dataclass(frozen=True)
class Exclusion:
    """Rows left out for one reason. ``chosen`` marks a filter that the user asked for."""

    reason: str
    count: int
    rows: tuple[int, ...]
    chosen: bool = False


@dataclass(frozen=True)
class Remark:
    """Something that the loader saw in one column, for the recommender to judge."""

    topic: Literal["study-day", "missing-code", "case", "unmatched-sites", "unmatched-areas", "degrees"]
    column: str
    count: int
    rows: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reading:
    """How the table became a design. ``translated`` says that the notes tell how a model text was read."""

    source: str
    sha256: str
    rows: int
    inferred: bool = False
    translated: bool = False
    nested: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    remarks: tuple[Remark, ...] = ()


ColumnKind = Literal["grouping", "identifier", "time", "counter", "factor", "likely treatment", "measure", "constant"]


@dataclass(frozen=True)
class ColumnSummary:
    """One column of the table, without any of its values.

    ``constant_within`` is the coarsest other grouping within which it is constant, and ``constant_in`` lists them all.
    """

    name: str
    kind: ColumnKind
    constant_within: str | None
    role: str | None
    constant_in: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Unused:
    """A column that looks like a grouping and has no role. Its labels may restart in a ``parent``."""

    factor: Factor
    parent: str | None
    sure: bool


def _no_other_columns(records: Ints) -> Iterable[Factor]:
    return ()


@dataclass(frozen=True, eq=False)
class Design:
    """Records of who, where and when. A record stands for ``count`` rows that agree in every role.

    Attributes
    ----------
    row
        The input row of each record, as a spreadsheet numbers it.
    site
        The site column or, with ``named_sites`` false, the distinct coordinate pairs.
    edges
        Neighbouring sites, each pair once.
    assigned
        The subject, site or group that a treatment was given to, where that is declared; None for each row.
    variables
        The columns that a formula can use: treatments, fixed effects, the time, and those of the stated model.
    groupings
        Every grouping that a term can act within, by name.
    size
        Binomial totals or exposures.
    other_columns
        Reads, for some records, the columns without a role, which only the analysis of repeated times needs.
    """

    reading: Reading
    row: Ints
    count: Ints
    subject: Factor | None = None
    site: Factor | None = None
    named_sites: bool = True
    groups: tuple[Factor, ...] = ()
    clock: Clock | None = None
    planned: Planned | None = None
    space: Space | None = None
    edges: Ints | None = None
    treatments: tuple[Factor, ...] = ()
    assigned: Mapping[str, str | None] = field(default_factory=dict)
    variables: Mapping[str, Factor | Covariate] = field(default_factory=dict)
    groupings: Mapping[str, Factor] = field(default_factory=dict)
    stated: Stated = field(default_factory=Stated)
    region: Factor | None = None
    size: Covariate | None = None
    columns: tuple[ColumnSummary, ...] = ()
    unused: tuple[Unused, ...] = ()
    other_columns: Callable[[Ints], Iterable[Factor]] = _no_other_columns

    def __getstate__(self) -> dict[str, object]:
        # The other columns are read from the open table, which cannot be pickled.
        return vars(self) | {"other_columns": _no_other_columns}

    def __len__(self) -> int:
        return len(self.row)

    @property
    def treatment(self) -> Factor | None:
        """The first treatment."""
        return self.treatments[0] if self.treatments else None

    @cached_property
    def rows(self) -> int:
        """The number of rows audited."""
        return int(self.count.sum())

    @cached_property
    def unit(self) -> Factor:
        """What is followed over time: the subject, else the site, else the table as one series."""
        return self.subject or self.site or Factor("", np.zeros(len(self), dtype=np.int32), pd.Index([""]))

    @property
    def unit_noun(self) -> str:
        """The word for a unit in prose."""
        return self.unit_index if self.subject or self.site else "series"

    @property
    def unit_index(self) -> str:
        """The index under which a covariance term finds the unit's own levels."""
        return "subject" if self.subject else "site"

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The subject, site and group columns."""
        return tuple(filter(None, (self.subject, self.site if self.named_sites else None, *self.groups)))

    @cached_property
    def personal_sites(self) -> bool:
        """Whether a site's label or place could single out a subject."""
        if not (self.subject and self.site):
            return False
        if not self.named_sites:
            return True
        if determines(self.subject.codes, self.site.codes):
            sites: Ints = np.empty(self.subject.size, dtype=np.int32)
            sites[self.subject.codes] = self.site.codes
        else:
            sites = distinct_pairs(self.site.codes, self.subject.codes)[0]
        return bool(np.median(np.bincount(sites)) < PUBLIC_SITE_SUBJECTS)

    @cached_property
    def treatment_follows_time(self) -> bool:
        """Whether units change treatment over a few shared times, so that its share differs widely between them."""
        arm, clock = self.treatment, self.clock
        if (
            not (arm and clock)
            or len(clock.values) > min(MOST_PERIOD_EFFECTS, self.rows / 3)
            or determines(self.unit.codes, arm.codes)
        ):
            return False
        share = np.bincount(clock.codes, (arm.codes == 0) * self.count) / self.rows_per(clock.codes)
        half = len(share) // 2
        return bool(
            half
            and abs(share[:half].mean() - share[-half:].mean()) >= TREATMENT_SHIFT
            and not determines(clock.codes, arm.codes)
        )

    def rows_per(self, codes: Ints) -> Ints:
        """Return the number of rows at each level of some codes."""
        if self.rows == len(self):
            return np.bincount(codes)
        return np.bincount(codes, self.count).astype(np.int64)

    def first_rows(self, chosen: Mask | Ints) -> tuple[int, ...]:
        """Return the first few input rows among the chosen records."""
        return tuple(smallest(self.row[chosen], ROWS_SHOWN).tolist())
