"""What the user declared. Each field is at once an option, a study-file key and a keyword."""

import os
import re
import stat
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from auditor.errors import OptionError, nearest, warn
from auditor.plan import Plan
from auditor.version import STUDY_VERSION
from auditor.wording import printable

TimeUnit = Literal["milliseconds", "seconds", "minutes", "hours", "days", "weeks", "months", "years", "visits"]
Family = Literal["gaussian", "binary", "count"]
Kind = Literal["full", "review", "appendix"]
Fitter = Literal["nlme", "glmmTMB", "mmrm", "mgcv", "pymc", "sas"]

ROLES = ("subject", "site", "time", "x", "y", "lon", "lat", "group")
FILES = ("table", "adjacency", "distances", "sites")
# Settings that only the command line or Python may give, with the reason and the kind of value.
NOT_FROM_FILES = {
    "templates": ("templates can change a report and the script that you run", "FOLDER"),
    "scheduler": ("it opens a connection", "ADDRESS"),
}


def _option(panel: str, metavar: str, text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"panel": panel, "metavar": metavar, "help": text})


@dataclass(frozen=True)
class Study:
    """The roles, units and assumptions under which a table is audited."""

    table: str | None = None
    plan: Plan | None = None

    subject: str | None = _option("Roles", "COL", "Who or what is measured repeatedly.")
    site: str | None = _option("Roles", "COL", "Where: a clinic, station, plot or area.")
    time: str | None = _option("Roles", "COL", "When. For a split date, give YEAR,MONTH,DAY.")
    x: str | None = _option("Roles", "COL", "Projected easting, or position along a transect.")
    y: str | None = _option("Roles", "COL", "Projected northing.")
    lon: str | None = _option("Roles", "COL", "Longitude in degrees.")
    lat: str | None = _option("Roles", "COL", "Latitude in degrees.")
    group: tuple[str, ...] = _option("Roles", "COL", "Another grouping factor. Repeatable.", ())
    nested: tuple[str, ...] = _option(
        "Roles", "CHILD:PARENT", "The child's labels restart in each parent. Repeatable.", ()
    )

    time_unit: TimeUnit | None = _option(
        "Time", "UNIT", "milliseconds to years, or visits. Dates are measured in days unless told otherwise."
    )
    time_format: str | None = _option("Time", "FORMAT", "The spelling of dates, such as %d/%m/%Y.")
    time_labels: str | None = _option("Time", "LABEL=TIME,...", "Times of visit labels such as Screening=-2.")
    from_first_visit: bool = _option("Time", "", "Measure time from each unit's first visit.", False)
    schedule: str | None = _option("Time", "TIME,...", "The planned visit times; 28±3 gives one a window.")
    window: float | None = _option("Time", "TIME", "How far a visit may fall from its planned time.")

    distance_unit: str | None = _option("Space", "UNIT", "The unit of x and y, or of --distances.")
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

    outcome: str | None = _option("Model", "COL", "Count only rows where it is present.")
    treatment: str | None = _option("Model", "COL", "The contrast of interest; never a random intercept.")
    fixed: tuple[str, ...] = _option("Model", "COL", "Another fixed effect. Repeatable.", ())
    region: str | None = _option("Model", "COL", "The regions of regional_time.")
    model: str | None = _option("Model", "TEXT", "A model to assess, such as 'subject + ou + residual'.")
    family: Family = _option("Model", "NAME", "gaussian (the default), binary or count.", "gaussian")
    prevalence: float | None = _option("Model", "P", "The assumed mean of a binary outcome; 0.5 by default.")
    trials: str | None = _option("Model", "COL", "Binomial totals.")
    mean_count: float | None = _option("Model", "MEAN", "The assumed mean count of a row; 5 by default.")
    exposure: str | None = _option("Model", "COL", "Exposures, or expected counts.")
    fitter: Fitter | None = _option("Model", "NAME", "nlme, glmmTMB, mmrm, mgcv, pymc or sas.")
    no_forecast: bool = _option("Model", "", "Describe and recommend by rule only.", False)

    kind: Kind = _option("Report", "full|review|appendix", "Which document; full by default.", "full")
    title: str | None = _option("Report", "TEXT", "The study's title.")
    protocol: str | None = _option("Report", "TEXT", "The protocol's number.")
    author: tuple[str, ...] = _option("Report", "NAME", "An author. Repeatable.", ())
    paper: Literal["A4", "Letter"] = _option("Report", "A4|Letter", "The page size; A4 by default.", "A4")
    templates: str | None = _option("Report", "FOLDER", "Templates or a stylesheet that replace ours.")
    identify: bool = _option("Report", "", "Show subject labels, exact dates and coordinates.", False)
    strict: bool = _option("Report", "", "Exit 1 when a finding is a problem.", False)

    def __post_init__(self) -> None:
        binary, counted = self.family == "binary", self.family == "count"
        contradictions = {
            "A study has a table or a [plan], not both.": self.table and self.plan,
            "--lon and --lat go together.": (self.lon is None) != (self.lat is None),
            "--y needs --x.": self.y and not self.x,
            "Give --x and --y, or --lon and --lat, not both.": self.x and self.lon,
            "Give coordinates or --distances, not both.": self.distances and (self.x or self.lon),
            "Distances from --lon and --lat are in km; leave out --distance-unit.": self.lon
            and self.distance_unit not in (None, "km"),
            "--wide gives the times and outcomes; leave out --time and --outcome.": self.wide
            and (self.time or self.outcome),
            "--window needs --schedule.": self.window is not None and not self.schedule,
            "--window cannot be negative.": self.window is not None and not self.window >= 0,
            "--prevalence and --trials need --family binary.": not binary
            and (self.prevalence is not None or self.trials),
            "--mean-count and --exposure need --family count.": not counted
            and (self.mean_count is not None or self.exposure),
            "--prevalence must lie between 0 and 1.": self.prevalence is not None
            and not 1e-6 <= self.prevalence <= 1 - 1e-6,
            "--mean-count must be a positive number.": self.mean_count is not None and not 0 < self.mean_count < 1e15,
        }
        for message, holds in contradictions.items():
            if holds:
                raise OptionError(message)

    @property
    def has_roles(self) -> bool:
        """Whether any role is declared, in which case none is inferred."""
        return bool(self.wide) or any(getattr(self, role) is not None for role in ROLES[:-1]) or bool(self.group)

    def settings(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}


def make_study(settings: Mapping[str, Any]) -> Study:
    """Check settings from any source, and return them as a study.

    Examples
    --------
    >>> make_study({"group": "batch", "time-unit": "Day"}).settings()
    {'group': ('batch',), 'time_unit': 'days'}
    """
    types = {f.name: f.type for f in fields(Study)}
    checked = {}
    for spelt, value in settings.items():
        key = spelt.replace("-", "_")
        if key not in types:
            raise OptionError(f'There is no setting "{spelt}". {nearest(key, types)}')
        if value is not None:
            try:
                checked[key] = msgspec.convert(_normalised(key, types[key], value), types[key])
            except msgspec.ValidationError as error:
                shown = "The plan is not valid" if key == "plan" else f"{key} cannot be {value!r}"
                raise OptionError(f"{shown}. {str(error).replace('`$.', '`')}.") from error
    return Study(**checked)


def _normalised(key: str, kind: Any, value: Any) -> Any:
    """Bring the spellings that are natural in Python or TOML to the one that the command uses."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if key in ("title", "protocol", "distance_unit") and isinstance(value, str):
        return printable(value)
    if key == "author":
        return [printable(str(name)) for name in (value if isinstance(value, list | tuple) else [value])]
    if key == "plan" and isinstance(value, Mapping):
        keys = [f.name for f in fields(Plan)]
        if unknown := [name for name in value if name not in keys]:
            above = "It belongs above the [plan] line." if hasattr(Study, unknown[0]) else nearest(unknown[0], keys)
            raise OptionError(f'A plan has no key "{unknown[0]}". {above}')
        return value
    if isinstance(value, Mapping):
        value = [f"{name}{':' if key == 'nested' else '='}{item}" for name, item in value.items()]
    if get_origin(kind) is tuple:
        return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if isinstance(value, list | tuple | range) and key in ("wide", "schedule", "time_labels", "time"):
        return ",".join(map(str, value))
    choices = [c for part in (kind, *get_args(kind)) if get_origin(part) is Literal for c in get_args(part)]
    if choices:
        for choice in choices:
            if str(value).lower() in (choice.lower(), choice.lower().removesuffix("s")):
                return choice
        raise OptionError(f'--{key.replace("_", "-")} cannot be "{value}". Choose from: {", ".join(choices)}.')
    return value


def read_settings(path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a study file's settings under those that are ``given``, with its paths taken from its own folder.

    The file may be a stranger's, so it cannot choose templates, open a connection or name a device.
    """
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot open {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path.name} is not a valid study file (TOML, in UTF-8): {error}.") from error
    settings = {key.replace("-", "_"): value for key, value in written.items()}
    if settings.pop("format_version", STUDY_VERSION) != STUDY_VERSION:
        raise OptionError(f"{path.name} is in a newer format than this release reads. Upgrade Design Auditor.")
    settings = {key: value for key, value in settings.items() if key not in given}

    for key, (risk, metavar) in NOT_FROM_FILES.items():
        if settings.pop(key, None) is not None:
            warn(f"{path.name} sets {key}, which is ignored because {risk}. If you trust it, add --{key} {metavar}.")
    if settings.get("identify"):
        warn(f"{path.name} turns on identify, so the report can show subjects' labels, dates and coordinates.")
    for key in FILES:
        if isinstance(settings.get(key), str):
            settings[key] = _local_path(path, key, settings[key])
    if isinstance(plan := settings.get("plan"), dict) and isinstance(plan.get("locations"), str):
        plan["locations"] = _local_path(path, "locations", plan["locations"])
    return settings | dict(given)


def _local_path(study_file: Path, key: str, written: str) -> str:
    """Return a path from a study file, refusing anything but an ordinary file or folder."""
    opening = f'{study_file.name} gives {key} = "{written}"'
    # On Windows, even asking whether such a path exists connects to its server.
    if re.match(r"[\\/]{2}", written):
        raise OptionError(f"{opening}, which is on another machine. Give a path from the study file's folder.")
    path = study_file.parent / written
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise OptionError(f"{opening}. Cannot open {path}: {getattr(error, 'strerror', error)}.") from error
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise OptionError(f"{opening}, which is not a regular file or a folder.")
    # The system's own endless files call themselves regular, with a size of zero.
    if stat.S_ISREG(status.st_mode) and not status.st_size:
        raise OptionError(f"{opening}, which is empty.")
    return str(path.absolute() if str(path) == "-" else path)
