"""Check settings from the command, a study file or Python, and make a `Study` of them."""

import os
import re
import stat
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from auditor.errors import OptionError, nearest, warn
from auditor.plans.plan import Plan
from auditor.study import FILES, OPTIONS, Study, numbers_of
from auditor.version import STUDY_VERSION
from auditor.wording import printable
lazy from auditor.notation.texts import read_statement

# Settings that only the command line or Python may give, with the reason and the kind of value.
NOT_FROM_FILES = {
    "templates": ("templates can change a report and the script that you run", "FOLDER"),
    "scheduler": ("it opens a connection", "ADDRESS"),
}


def make_study(settings: Mapping[str, Any]) -> Study:
    """Check settings from any source, and return them as a study.

    Examples
    --------
    >>> make_study({"group": "batch", "time-unit": "Day"}).settings()
    {'group': ('batch',), 'time_unit': 'days'}
    """
    types = {name: about.type for name, about in OPTIONS.items()}
    checked = {}
    for spelt, value in settings.items():
        key = spelt.replace("-", "_")
        if key not in types:
            raise OptionError(f'There is no setting "{spelt}". {nearest(key, types)}')
        if value is not None:
            try:
                checked[key] = msgspec.convert(_normalised(key, types[key], value), types[key])
            except msgspec.ValidationError as error:
                shown = "The plan is not valid" if key == "plan" else f"--{key.replace('_', '-')} cannot be {value!r}"
                raise OptionError(f"{shown}. {str(error).replace('`$.', '`')}.") from error
    if "model" in checked and checked.keys() & {"sd", "icc", "iac"}:
        raise OptionError("--sd, --icc, --cac and --iac stand in for --model. Give one or the other.")
    return Study().with_options(**_with_implied_outcome(_with_family_of_model(checked)))


def _with_family_of_model(options: dict[str, Any]) -> dict[str, Any]:
    """Take the family from a call such as glmer(), before any option that depends on it is checked."""
    if "model" not in options and "mean" not in options:
        return options
    statement = read_statement(options.get("model"), options.get("mean"))
    family = statement.family
    if statement.negative_binomial:
        options = options | {"negative_binomial": True}
    if family and options.get("family", family) != family:
        raise OptionError(f"The model is for a {family} outcome, which contradicts --family {options['family']}.")
    return options | {"family": family} if family else options


def _with_implied_outcome(options: dict[str, Any]) -> dict[str, Any]:
    """Take the family from an option that only one family has, and its mean from the first risk or rate."""
    implied: dict[str, Any] = {}
    if options.get("overdispersion") is not None or options.get("negative_binomial"):
        implied["family"] = "count"
    if "risks" in options:
        implied = {"family": "binary", "prevalence": numbers_of(options["risks"], "--risks", percent=True)[0]}
    elif "rates" in options:
        implied = {"family": "count", "mean_count": numbers_of(options["rates"], "--rates", percent=False)[0]}
    for key, value in implied.items():
        if options.get(key, value) != value:
            raise OptionError(
                f"The risks, rates or overdispersion imply --{key.replace('_', '-')} {value}, not {options[key]}."
            )
    return options | implied


def _normalised(key: str, kind: Any, value: Any) -> Any:
    """Bring the spellings that are natural in Python or TOML to the one that the command uses."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if key in ("title", "protocol", "distance_unit") and isinstance(value, str):
        return printable(value)
    if key == "yearly_change" and isinstance(value, str):
        return numbers_of(value.removesuffix("%"), "--yearly-change", percent=False)[0]
    if key == "author":
        return [printable(str(name)) for name in (value if isinstance(value, list | tuple) else [value])]
    if key == "plan" and isinstance(value, Mapping):
        return _plan_in_full(value)
    if isinstance(value, Mapping):
        value = [f"{name}{':' if key == 'nested' else '='}{item}" for name, item in value.items()]
    if get_origin(kind) is tuple:
        return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if isinstance(value, list | tuple | range) and key in ("wide", "schedule", "time_labels", "time", "risks", "rates"):
        return ",".join(map(str, value))
    choices = [c for part in (kind, *get_args(kind)) if get_origin(part) is Literal for c in get_args(part)]
    if choices:
        for choice in choices:
            if str(value).lower() in (choice.lower(), choice.lower().removesuffix("s")):
                return choice
        raise OptionError(f'--{key.replace("_", "-")} cannot be "{value}". Choose from: {", ".join(choices)}.')
    return value


def _plan_in_full(plan: Mapping[str, Any]) -> dict[str, Any]:
    """Check a plan's keys, and write out the short forms of its visits, units and sequences."""
    keys = [f.name for f in fields(Plan)]
    if unknown := [name for name in plan if name not in keys]:
        above = "It belongs above the [plan] line." if unknown[0] in OPTIONS else nearest(unknown[0], keys)
        raise OptionError(f'A plan has no key "{unknown[0]}". {above}')
    full = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in plan.items()}
    if isinstance(visits := full.get("visits"), range | Mapping):
        full["visits"] = list(visits) if isinstance(visits, range) else _equal_steps(visits)
    if isinstance(units := full.get("units"), Mapping):
        full["units"] = {name: {"count": one} if isinstance(one, int) else one for name, one in units.items()}
    if isinstance(matrix := full.get("sequences"), list | tuple):
        full["sequences"] = {"matrix": matrix}
    return full


def _equal_steps(visits: Mapping[str, Any]) -> list[float]:
    """Return the times from one to another, by steps of one unless it gives others."""
    start, end, step = visits.get("from", ""), visits.get("to", ""), visits.get("by", 1)
    numbers = isinstance(start, int | float) and isinstance(end, int | float) and isinstance(step, int | float)
    if not numbers or visits.keys() - {"from", "to", "by"} or not (step > 0 and 0 <= (end - start) / step < 100_000):
        raise OptionError("Write a plan's visits as a list, or as { from = 2027, to = 2036, by = 1 }.")
    return [round(start + i * step, 9) for i in range(int((end - start) / step + 1e-9) + 1)]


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
