"""What the user declared. Each field is at once an option, a study-file key and a keyword."""

from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal

from auditor.errors import OptionError
from auditor.model.family import Family
from auditor.plans.plan import Plan

TimeUnit = Literal["milliseconds", "seconds", "minutes", "hours", "days", "weeks", "months", "years", "visits"]
Kind = Literal["full", "review", "appendix"]
Fitter = Literal["lme4", "nlme", "glmmTMB", "mmrm", "mgcv", "pymc", "sas"]

ROLES = ("subject", "site", "time", "x", "y", "lon", "lat", "group")
FILES = ("table", "adjacency", "distances", "sites")
EACH_ROW = "each-row"
PANELS = ("Roles", "Time", "Space", "Reading", "Model", "Power", "Report")


def _option(panel: str, metavar: str, text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"panel": panel, "metavar": metavar, "help": text})


@dataclass(frozen=True)
class Source:
    """Where the table is, and how to read it."""

    table: str | None = None
    plan: Plan | None = None
    time_unit: TimeUnit | None = _option(
        "Time", "UNIT", "milliseconds to years, or visits. Dates are measured in days unless told otherwise."
    )
    time_format: str | None = _option("Time", "FORMAT", "The spelling of dates, such as %d/%m/%Y.")
    time_labels: str | None = _option("Time", "LABEL=TIME,...", "Times of visit labels such as Screening=-2.")
    from_first_visit: bool = _option("Time", "", "Measure time from each unit's first visit.", False)
    schedule: str | None = _option("Time", "TIME,...", "The planned visit times; 28±3 gives one a window.")
    window: float | None = _option("Time", "TIME", "How far a visit may fall from its planned time.")
    distance_unit: str | None = _option("Space", "UNIT", "The unit of x and y, or of the table of distances.")
    adjacency: str | None = _option("Space", "FILE", "Neighbours of the sites: edge list, GAL or polygons.")
    distances: str | None = _option("Space", "FILE", "A square table of distances between sites.")
    sites: str | None = _option("Space", "FILE", "A site register that holds the coordinates.")
    site_key: str | None = _option("Space", "COL", "The column of site labels in the register or polygons.")
    wide: str | None = _option("Reading", "COL=TIME,...", "One column per visit.")
    where: tuple[str, ...] = _option("Reading", "COL=VALUE", "Keep matching rows only. Repeatable.", ())
    missing: tuple[str, ...] = _option("Reading", "CODE", "A value that means missing. Repeatable.", ())
    sheet: str | None = _option("Reading", "NAME", "The sheet of a workbook, or the object in an R file.")
    encoding: str | None = _option("Reading", "NAME", "For text that is not UTF-8, UTF-16 or Windows-1252.")
    decimal: Literal["point", "comma"] | None = _option("Reading", "point|comma", "The decimal mark.")
    scheduler: str | None = _option("Reading", "ADDRESS", "The Dask scheduler that reads a Parquet folder.")


@dataclass(frozen=True)
class Roles:
    """What each column is."""

    subject: str | None = _option("Roles", "COL", "Who or what is measured repeatedly.")
    site: str | None = _option("Roles", "COL", "Where: a clinic, station, plot or area.")
    time: str | None = _option(
        "Roles", "COL", "When. For a split date, give YEAR,MONTH,DAY; for two scales, DAY,COUNTER."
    )
    x: str | None = _option("Roles", "COL", "Projected easting, or position along a transect.")
    y: str | None = _option("Roles", "COL", "Projected northing.")
    lon: str | None = _option("Roles", "COL", "Longitude in degrees.")
    lat: str | None = _option("Roles", "COL", "Latitude in degrees.")
    group: tuple[str, ...] = _option(
        "Roles", "COL", "Another grouping factor, or A:B for combinations. Repeatable.", ()
    )
    nested: tuple[str, ...] = _option(
        "Roles", "CHILD:PARENT", "The child's labels restart in each parent. Repeatable.", ()
    )
    outcome: str | None = _option("Model", "COL", "Count only rows where it is present.")
    treatment: tuple[str, ...] = _option("Model", "COL", "What is compared; never a random intercept. Repeatable.", ())
    assigned: tuple[str, ...] = _option(
        "Model", "COL=UNIT", "What a treatment was given to: columns joined by a colon, or each-row. Repeatable.", ()
    )
    fixed: tuple[str, ...] = _option("Model", "COL", "Another fixed effect. Repeatable.", ())
    region: str | None = _option("Model", "COL", "The regions of regional_time.")
    trials: str | None = _option("Model", "COL", "Binomial totals.")
    exposure: str | None = _option("Model", "COL", "Exposures, or expected counts.")


@dataclass(frozen=True)
class Analysis:
    """The model to assess, and what is asked of it."""

    model: str | None = _option("Model", "TEXT", "A model to assess: our terms, or as R, SAS or Stata writes it.")
    mean: str | None = _option("Model", "FORMULA", "The fixed effects, such as 'arm * factor(week) + baseline'.")
    contrast: tuple[str, ...] = _option("Model", "TEXT", "A comparison, such as 'arm at week=24'. Repeatable.", ())
    truth: str | None = _option("Model", "TEXT", "The covariance that is really there, for false-positive rates.")
    effect: tuple[str, ...] = _option(
        "Power", "SIZE", "The size of each contrast, or a factor's means such as 0,0.5,1. Repeatable.", ()
    )
    alpha: float | None = _option("Power", "P", "The level of the test; 0.05 by default.")
    sides: float | None = _option("Power", "1|2", "Whether the test is one- or two-sided; 2 by default.")
    power: float | None = _option("Power", "P", "The power that is wanted; 0.8 by default.")
    solve: str | None = _option("Power", "COL", "Find the fewest levels of this grouping that reach the power.")
    sd: float | None = _option("Power", "SD", "The outcome's total standard deviation, in place of a model.")
    icc: float | None = _option("Power", "P", "The correlation within a site at one time.")
    cac: float | None = _option("Power", "P", "The share of that which lasts between times; 1 by default.")
    iac: float | None = _option("Power", "P", "The correlation within a subject, given the site; 0 by default.")
    family: Family = _option("Model", "NAME", "gaussian (the default), binary or count.", "gaussian")
    prevalence: float | None = _option("Model", "P", "The assumed mean of a binary outcome; 0.5 by default.")
    mean_count: float | None = _option("Model", "MEAN", "The assumed mean count of a row; 5 by default.")
    fitter: Fitter | None = _option("Model", "NAME", "lme4, nlme, glmmTMB, mmrm, mgcv, pymc or sas.")
    no_forecast: bool = _option("Model", "", "Describe and recommend by rule only.", False)

    @property
    def has_correlations(self) -> bool:
        """Whether the covariance is given as a standard deviation and correlations."""
        return any(value is not None for value in (self.sd, self.icc, self.iac))


@dataclass(frozen=True)
class Report:
    """Which document to write, and how it looks."""

    kind: Kind = _option("Report", "full|review|appendix", "Which document; full by default.", "full")
    title: str | None = _option("Report", "TEXT", "The study's title.")
    protocol: str | None = _option("Report", "TEXT", "The protocol's number.")
    author: tuple[str, ...] = _option("Report", "NAME", "An author. Repeatable.", ())
    paper: Literal["A4", "Letter"] = _option("Report", "A4|Letter", "The page size; A4 by default.", "A4")
    templates: str | None = _option("Report", "FOLDER", "Templates or a stylesheet that replace ours.")
    identify: bool = _option("Report", "", "Show subject labels, exact dates and coordinates.", False)
    strict: bool = _option("Report", "", "Exit 1 when a finding is a problem.", False)


@dataclass(frozen=True)
class Study:
    """Everything under which a table is audited. Its options are flat only at the edges."""

    source: Source = field(default_factory=Source)
    roles: Roles = field(default_factory=Roles)
    analysis: Analysis = field(default_factory=Analysis)
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        source, roles, analysis = self.source, self.roles, self.analysis
        binary, counted = analysis.family == "binary", analysis.family == "count"
        contradictions = {
            "A study has a table or a [plan], not both.": source.table and source.plan,
            "--lon and --lat go together.": (roles.lon is None) != (roles.lat is None),
            "--y needs --x.": roles.y and not roles.x,
            "Give --x and --y, or --lon and --lat, not both.": roles.x and roles.lon,
            "Give coordinates or --distances, not both.": source.distances and (roles.x or roles.lon),
            "Distances from --lon and --lat are in km; leave out --distance-unit.": roles.lon
            and source.distance_unit not in (None, "km"),
            "--wide gives the times and outcomes; leave out --time and --outcome.": source.wide
            and (roles.time or roles.outcome),
            "--truth needs a forecast; leave out --no-forecast.": analysis.truth and analysis.no_forecast,
            "--alpha must lie between 0 and 0.5.": analysis.alpha is not None and not 1e-12 <= analysis.alpha < 0.5,
            "--power must lie between 0.5 and 1.": analysis.power is not None and not 0.5 <= analysis.power <= 0.9999,
            "--sides is 1 or 2.": analysis.sides not in (None, 1, 2),
            "--sd must be a positive number.": analysis.sd is not None and not 1e-12 < analysis.sd < 1e12,
            "--icc and --iac must be at least 0 and under 1.": not all(
                0 <= (value or 0) < 1 for value in (analysis.icc, analysis.iac)
            ),
            "--cac must lie between 0 and 1.": not 0 <= (analysis.cac or 0) <= 1,
            "--cac needs --icc.": analysis.cac is not None and analysis.icc is None,
            "Give one --effect for each --contrast.": analysis.effect
            and len(analysis.effect) != len(analysis.contrast),
            "--solve needs a --contrast and its --effect.": analysis.solve and not analysis.effect,
            "--effect needs a forecast; leave out --no-forecast.": analysis.effect and analysis.no_forecast,
            "--window needs --schedule.": source.window is not None and not source.schedule,
            "--window cannot be negative.": source.window is not None and not source.window >= 0,
            "--prevalence and --trials need --family binary.": not binary
            and (analysis.prevalence is not None or roles.trials),
            "--mean-count and --exposure need --family count.": not counted
            and (analysis.mean_count is not None or roles.exposure),
            "--prevalence must lie between 0 and 1.": analysis.prevalence is not None
            and not 1e-6 <= analysis.prevalence <= 1 - 1e-6,
            "--mean-count must be a positive number.": analysis.mean_count is not None
            and not 0 < analysis.mean_count < 1e15,
        }
        for message, holds in contradictions.items():
            if holds:
                raise OptionError(message)

    @property
    def has_roles(self) -> bool:
        """Whether any role is declared, in which case none is inferred."""
        return bool(self.source.wide) or any(getattr(self.roles, role) not in (None, ()) for role in ROLES)

    def with_options(self, **options: Any) -> "Study":
        """Return the study with some options changed, whichever part they belong to."""
        changed = {
            part: replace(
                getattr(self, part), **{key: value for key, value in options.items() if _PART_OF[key] == part}
            )
            for part in _PARTS
        }
        return Study(**changed)

    def option(self, name: str) -> Any:
        """Return the value of one option."""
        return getattr(getattr(self, _PART_OF[name]), name)

    def settings(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return {name: value for name, about in OPTIONS.items() if (value := self.option(name)) != about.default}


_PARTS = {"source": Source, "roles": Roles, "analysis": Analysis, "report": Report}
_PART_OF = {one.name: part for part, kind in _PARTS.items() for one in fields(kind)}
# Every option by name, in the order in which help shows them.
OPTIONS: dict[str, Field[Any]] = {
    one.name: one
    for panel in (None, *PANELS)
    for kind in _PARTS.values()
    for one in fields(kind)
    if one.metadata.get("panel") == panel
}
