"""What the user declared. Each field is at once an option, a study-file key and a keyword."""

import math
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal

from auditor.errors import OptionError
from auditor.model.family import Family
from auditor.plans.checks import check_plan
from auditor.plans.plan import Plan

TimeUnit = Literal["milliseconds", "seconds", "minutes", "hours", "days", "weeks", "months", "years", "visits"]
Kind = Literal["full", "review", "appendix"]
Fitter = Literal["lme4", "nlme", "glmmTMB", "mmrm", "mgcv", "kalman", "pymc", "sas"]

ROLES = ("subject", "site", "time", "x", "y", "lon", "lat", "group")
FILES = ("table", "adjacency", "distances", "sites")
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
    risks: str | None = _option("Power", "P,P", "In place of an effect: the risks of the control and the treated.")
    rates: str | None = _option("Power", "MEAN,MEAN", "In place of an effect: their mean counts in a row.")
    yearly_change: float | None = _option("Power", "PERCENT", "In place of an effect: a trend, such as -3.")
    margin: float | None = _option("Power", "SIZE", "The harm that a non-inferiority test rules out, with its sign.")
    alpha: float | None = _option("Power", "P", "The level of the test; 0.05 by default.")
    sides: float | None = _option("Power", "1|2", "Whether the test is one- or two-sided; 2 by default.")
    power: float | None = _option("Power", "P", "The power that is wanted; 0.8 by default.")
    solve: str | None = _option("Power", "COL", "Find the fewest levels, times or replicates that reach the power.")
    vary: str | None = _option("Power", "COL", "What varies across the table of power: the same choices.")
    sd: float | None = _option("Power", "SD", "The outcome's total standard deviation, in place of a model.")
    icc: float | None = _option("Power", "P", "The correlation within a site at one time.")
    cac: float | None = _option("Power", "P", "The share of that which lasts between times; 1 by default.")
    iac: float | None = _option("Power", "P", "The correlation within a subject, given the site; 0 by default.")
    decay_per_period: bool = _option("Power", "", "Let the CAC and the IAC apply again with each period.", False)
    icc_scale: Literal["response", "latent"] | None = _option(
        "Power", "response|latent", "The scale of a binary outcome's correlations; response by default."
    )
    overdispersion: float | None = _option("Power", "K", "The negative binomial's k, in the variance μ + kμ².")
    family: Family = _option("Model", "NAME", "gaussian (the default), binary or count.", "gaussian")
    prevalence: float | None = _option("Model", "P", "The assumed mean of a binary outcome; 0.5 by default.")
    mean_count: float | None = _option("Model", "MEAN", "The assumed mean count of a row; 5 by default.")
    negative_binomial: bool = _option("Model", "", "Fit counts as negative binomial, and not as Poisson.", False)
    fitter: Fitter | None = _option("Model", "NAME", "lme4, nlme, glmmTMB, mmrm, mgcv, kalman, pymc or sas.")
    no_forecast: bool = _option("Model", "", "Describe and recommend by rule only.", False)

    @property
    def has_correlations(self) -> bool:
        """Whether the covariance is given as a standard deviation and correlations."""
        return any(value is not None for value in (self.sd, self.icc, self.iac))

    @property
    def has_effect(self) -> bool:
        """Whether the contrasts have a declared size. Against a margin, it is zero by default."""
        return bool(self.effect or self.risks or self.rates) or (self.yearly_change, self.margin) != (None, None)

    @property
    def response_means(self) -> tuple[float, ...]:
        """The risks or the rates, with the reference level's first."""
        if self.risks:
            return numbers_of(self.risks, "--risks", percent=True)
        return numbers_of(self.rates, "--rates", percent=False) if self.rates else ()

    @property
    def is_negative_binomial(self) -> bool:
        """Whether the residual term of a count is its negative binomial overdispersion."""
        return self.negative_binomial or bool(self.overdispersion)


def numbers_of(text: str, option: str, *, percent: bool) -> tuple[float, ...]:
    """Read numbers that are separated by commas and, where allowed, written in percent.

    Examples
    --------
    >>> numbers_of("30%, 0.2", "--risks", percent=True)
    (0.3, 0.2)
    """
    parts = [part.strip() for part in text.replace("−", "-").strip("[]() ").split(",")]
    try:
        numbers = tuple(float(part[:-1]) / 100 if percent and part.endswith("%") else float(part) for part in parts)
    except ValueError:
        numbers = (math.nan,)
    if not all(abs(number) < 1e100 for number in numbers):
        raise OptionError(f'{option} cannot be "{text}". Give a number, or means separated by commas.')
    return numbers


def _contradictions_about_power(analysis: Analysis) -> dict[str, Any]:
    a, means = analysis, analysis.response_means
    in_other_terms = sum(value is not None for value in (a.risks, a.rates, a.yearly_change))
    return {
        "--alpha must lie between 0 and 0.5.": a.alpha is not None and not 1e-12 <= a.alpha < 0.5,
        "--power must lie between 0.5 and 1.": a.power is not None and not 0.5 <= a.power <= 0.9999,
        "--sides is 1 or 2.": a.sides not in (None, 1, 2),
        "--sd must be a positive number.": a.sd is not None and not 1e-12 < a.sd < 1e12,
        "--sd is for a Gaussian outcome. For another, give --icc or a --model.": a.sd and a.family != "gaussian",
        "--icc and --iac must be at least 0 and under 1.": not all(0 <= (one or 0) < 1 for one in (a.icc, a.iac)),
        "--cac must lie between 0 and 1.": not 0 <= (a.cac or 0) <= 1,
        "--cac needs --icc.": a.cac is not None and a.icc is None,
        "--decay-per-period needs --cac or --iac.": a.decay_per_period and not (a.cac or a.iac),
        "With --decay-per-period, --iac is for a Gaussian outcome.": a.decay_per_period
        and a.iac
        and a.family != "gaussian",
        "--icc-scale is for the --icc or --iac of a binary outcome.": a.icc_scale
        and not (a.family == "binary" and a.has_correlations),
        "--overdispersion must lie between 0 and 100.": not 0 <= (a.overdispersion or 0) <= 100,
        "--overdispersion and --negative-binomial need --family count.": a.family != "count"
        and (a.overdispersion is not None or a.negative_binomial),
        "--negative-binomial needs an --overdispersion above 0.": a.negative_binomial and a.overdispersion == 0,
        "Give only one of --effect, --risks, --rates and --yearly-change.": bool(a.effect) + in_other_terms > 1,
        "An effect needs a --contrast that says what is compared, such as --contrast arm.": a.has_effect
        and not a.contrast,
        "Give one --effect for each --contrast.": a.effect and len(a.effect) != len(a.contrast),
        "--risks, --rates, --yearly-change and --margin are for one --contrast.": len(a.contrast) > 1
        and (in_other_terms or a.margin is not None),
        "--risks and --rates need two or more values, with the control's first.": len(means) == 1,
        "--risks must lie between 0 and 1, as in 0.3,0.2 or 30%,20%.": a.risks
        and not all(1e-6 <= risk <= 1 - 1e-6 for risk in means),
        "--rates must be positive.": a.rates and min(means) <= 0,
        "--yearly-change is in percent, from −99 to 1,000.": not -99 <= (a.yearly_change or 0) <= 1000,
        "--margin must be a number other than 0.": a.margin is not None and not 0 < abs(a.margin) < 1e100,
        "--solve and --vary need a --contrast and its --effect.": (a.solve or a.vary) and not a.has_effect,
    }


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
        if source.plan:
            check_plan(source.plan)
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
        for message, holds in (_contradictions_about_power(analysis) | contradictions).items():
            if holds:
                raise OptionError(message)

    @property
    def has_roles(self) -> bool:
        """Whether any role is declared, in which case none is inferred."""
        return bool(self.source.wide) or any(getattr(self.roles, role) not in (None, ()) for role in ROLES)

    def with_options(self, **options: Any) -> Study:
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
