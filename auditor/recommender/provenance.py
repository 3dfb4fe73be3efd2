"""The settings and thresholds behind an audit, without anything that could identify a subject."""

import json
import math
import re
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any

import msgspec

from auditor.analyzers.features import Measurements
from auditor.design import PUBLIC_SITE_SUBJECTS
from auditor.recommender.thresholds import THRESHOLDS, Threshold
from auditor.settings import NOT_FROM_FILES
from auditor.study import FILES
from auditor.version import VERSION

_HIDDEN = "(hidden)"
# Any other code for "missing" may be the label, date or outcome of a subject who is to be left out.
_USUAL_CODE = re.compile(r"(?i)-9+|99+|[-.?]*|n/?a|nan|nd|null|none|missing|unknown")
_DATE = re.compile(r"(?i)\d[-/.]\d\d?[-/.]\d|\d{8}|\d[- ]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


@dataclass(frozen=True)
class Provenance:
    """What is needed to repeat the audit."""

    version: str
    settings: dict[str, str]
    thresholds: tuple[Threshold, ...]


def provenance(measured: Measurements) -> Provenance:
    """Return what was declared, and the thresholds that applied."""
    study, features = measured.study, measured.features
    settings = {key: _shown(measured, key, value) for key, value in study.settings().items()}
    if study.analysis.has_correlations:
        # The model was worked out from those.
        settings.pop("model", None)
    topics = {
        "grouping": features.factors,
        "time": features.time,
        "space": features.space,
        "overlap": features.overlap,
        "forecast": not study.analysis.no_forecast,
    }
    return Provenance(VERSION, settings, tuple(t for t in THRESHOLDS if topics[t.topic]))


def _shown(measured: Measurements, key: str, value: Any) -> str:
    """Return one setting as text, without a folder's name or anything that could be a subject's."""
    if key in NOT_FROM_FILES:
        return "(given)"
    if key in FILES:
        name = PurePath(value).name
        # Only a file is called by its name when it is read.
        return "(given)" if key == "table" and name != measured.design.reading.source else name
    if key == "plan":
        given = {f.name: getattr(value, f.name) for f in fields(value) if getattr(value, f.name) != f.default}
        if value.locations:
            given["locations"] = PurePath(value.locations).name
        return _as_written(msgspec.to_builtins(given)).removeprefix("{ ").removesuffix(" }")
    if not measured.study.report.identify:
        if key == "where":
            value = tuple(_masked(measured, condition) for condition in value)
        elif key == "missing":
            value = tuple(code if _USUAL_CODE.fullmatch(code.strip()) else _HIDDEN for code in value)
        elif key == "time_labels" and measured.design.subject and _DATE.search(value):
            value = _HIDDEN
    if isinstance(value, float):
        return f"{value:.12g}"
    return ", ".join(value) if isinstance(value, tuple) else str(value)


def _as_written(value: Any) -> str:
    """Return part of a plan as a study file has it."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_as_written(one)}" for key, one in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_written, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _masked(measured: Measurements, condition: str) -> str:
    """Hide a filter's value where it is a subject's label or date, a coordinate or an outcome."""
    study = measured.study
    column, _, value = condition.partition("=")
    private = [study.roles.subject, study.roles.x, study.roles.y, study.roles.lon, study.roles.lat, study.roles.outcome]
    if study.roles.subject and study.roles.time:
        private += [study.roles.time, *study.roles.time.split(",")]
    if measured.design.personal_sites:
        private.append(study.roles.site)
    named = column.strip().casefold() in {name.strip().casefold() for name in private if name}
    dated = bool(study.roles.subject and _DATE.search(value))
    # A value that selects only a few subjects may be another label of theirs.
    few = (measured.features.counts.subjects or math.inf) < PUBLIC_SITE_SUBJECTS * len(study.source.where)
    return f"{column}={_HIDDEN}" if named or dated or few else condition
