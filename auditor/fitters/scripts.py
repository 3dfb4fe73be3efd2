"""Choose a package, and write its script for a list of models."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from auditor.analyzers.features import Measurements
from auditor.errors import ModelError
from auditor.fitters import glmmtmb, kalman, lme4, mgcv, mmrm, nlme, pymc, r_code, sas
from auditor.fitters.job import LAPLACE, REML, WALD, Code, Inexpressible, Job, Package
from auditor.inference.questions import Asked, Questions
from auditor.model.covariance import Covariance, Model
from auditor.model.expressions import interaction_text, is_call, parts, r_text
from auditor.model.kernels.by_level import FreeCorrelation, Toeplitz
from auditor.model.kernels.spatial import Areal
from auditor.recommender.protocol import Methods
from auditor.study import Fitter
from auditor.templating import fill
from auditor.wording import listed, printable

# In order of preference.
PACKAGES: dict[Fitter, Package] = {
    "lme4": lme4.PACKAGE,
    "mmrm": mmrm.PACKAGE,
    "nlme": nlme.PACKAGE,
    "glmmTMB": glmmtmb.PACKAGE,
    "mgcv": mgcv.PACKAGE,
    "kalman": kalman.PACKAGE,
    "pymc": pymc.PACKAGE,
    "sas": sas.PACKAGE,
}
SUFFIXES = (".R", ".py", ".sas")
_CARRIED_TO_DATA = (
    *("subject", "site", "time", "x", "y", "lon", "lat", "time_unit", "distance_unit", "schedule", "treatment"),
    *("assigned", "family", "prevalence", "mean_count", "overdispersion", "negative_binomial", "mean", "model"),
    *("contrast", "fitter"),
)


@dataclass(frozen=True)
class Support:
    """Whether one package can express a model, and if not, why."""

    fitter: Fitter
    obstacle: str | None


@dataclass(frozen=True)
class Script:
    """The code for the main model and its fallbacks. ``text`` is None where the package cannot express the first."""

    fitter: Fitter | None
    suffix: str | None
    text: str | None
    message: str
    support: tuple[Support, ...]


@dataclass(frozen=True)
class Entry:
    """One model of a script: its code, or why the package has none."""

    role: str
    model: str
    code: Code | None
    obstacle: str | None


def _attempt(fitter: Fitter, job: Job, covariance: Covariance) -> Code | str:
    try:
        return PACKAGES[fitter].write(job, covariance)
    except Inexpressible as reason:
        return str(reason)


def _others(job: Job, covariance: Covariance) -> str:
    able = [
        f"{package.title} (--fitter {fitter})"
        for fitter, package in PACKAGES.items()
        if isinstance(_attempt(fitter, job, covariance), Code)
    ]
    return f"{listed(able)} can." if able else "None of the packages that this audit writes for can."


def fitter_of(
    measured: Measurements, questions: Questions, covariance: Covariance, chosen: Fitter | None
) -> Fitter | None:
    """Return the chosen package if it can fit a covariance or, with none chosen, the best that can at this size."""
    job = Job(measured, questions, (Model(questions.matrix.mean, covariance, measured.study.analysis.family),))
    wanted = _preferred(job, chosen, None)
    if chosen is None:
        wanted.remove("sas")
        if measured.design.rows > pymc.MOST_ROWS:
            wanted.remove("pymc")
    return next((fitter for fitter in wanted if isinstance(_attempt(fitter, job, covariance), Code)), None)


def _preferred(job: Job, chosen: Fitter | None, suffix: str | None) -> list[Fitter]:
    main = job.models[0].covariance
    wanted = [
        fitter
        for fitter, package in PACKAGES.items()
        if chosen in (None, fitter) and (suffix is None or suffix.lower() == package.suffix.lower())
    ]
    if not wanted and chosen:
        raise ModelError(f"--fitter {chosen} writes {PACKAGES[chosen].suffix} files, not {suffix}.")
    # mmrm is made for matrices by visit. For anything else, more people have the other packages.
    if not (main.has(FreeCorrelation, Toeplitz) or any(term.heterogeneous for term in main)):
        wanted.sort(key=lambda fitter: fitter == "mmrm")
    if job.negative_binomial and main.dependence.terms:
        # glmer.nb refits the whole model for each trial value of the overdispersion.
        wanted.sort(key=lambda fitter: fitter != "glmmTMB")
    return wanted


def script(job: Job, roles: Sequence[str], *, suffix: str | None = None, data: str = "fit") -> Script:
    """Write the script for the job's models, each with its role, in the chosen package or the best for the first.

    A ``suffix`` limits the choice to one language, and makes it an error if nothing can be written.
    """
    main, wanted = job.models[0].covariance, _preferred(job, job.measured.study.analysis.fitter, suffix)
    attempts = {fitter: _attempt(fitter, job, main) for fitter in PACKAGES}
    support = tuple(Support(fitter, found if isinstance(found, str) else None) for fitter, found in attempts.items())
    fitter = next((one for one in wanted if isinstance(attempts[one], Code)), None)
    if fitter is None:
        reasons = "; ".join(f"{PACKAGES[one].title} {attempts[one]}" for one in wanted)
        message = f"Cannot write {main}: {reasons}. {_others(job, main)}"
        if suffix:
            raise ModelError(message)
        return Script(None, None, None, message, support)

    package, entries = PACKAGES[fitter], []
    for role, model in zip(roles, job.models, strict=True):
        found = attempts[fitter] if model.covariance is main else _attempt(fitter, job, model.covariance)
        if isinstance(found, Code):
            entries.append(Entry(role, str(model.covariance), found, None))
        else:
            entries.append(
                Entry(role, str(model.covariance), None, f"{package.title} {found}. {_others(job, model.covariance)}")
            )
    filters = {
        "comment": _comment,
        "sas_comment": sas.comment,
        "r_string": r_code.string,
        "sas_string": sas.string,
        "file_name": _file_name,
    }
    text = fill(
        f"scripts/script{package.suffix}.jinja",
        job.measured.study.report.templates,
        filters,
        fitter=fitter,
        entries=entries,
        data=data,
        **_context(job, package, entries),
    )
    status = " It has not been executed, so check its log." if fitter == "sas" else ""
    return Script(fitter, package.suffix, text, f"The script is for {package.title}.{status}", support)


def _context(job: Job, package: Package, entries: list[Entry]) -> dict[str, Any]:
    """Return what a template needs beside the models. It looks in ``code`` to see which helpers are called."""
    mean, table, response = job.models[0].mean, job.table, job.measured.design.stated.response
    lines = [line for entry in entries if entry.code for line in (*entry.code.lines, *entry.code.estimates)]
    context: dict[str, Any] = {"family": job.family, "outcome": table.outcome, "size": table.size and table.size.name}
    context |= {"negative_binomial": job.negative_binomial, "confidence": job.confidence}
    context["command"] = _command_for_data(job, package.suffix) if job.measured.study.source.plan else None
    context["has_outcome"] = bool(job.measured.study.roles.outcome)
    declared = r_text(response) if response else job.measured.study.roles.outcome
    context["outcome_is"] = declared if declared != table.outcome else None
    if package.suffix == ".R":
        tests = job.questions.tests
        context |= {
            "fixed": r_code.fixed_part(job),
            "usual": r_code.usual_values(job),
            "contrasts": {label: r_code.contrast(job, combination) for label, combination in job.contrasts},
            # With aliased columns, only these terms have a test that does not depend on which are dropped.
            "tested": [
                i + 1 for i, test in enumerate(tests) if not test.aliased and (test.is_type_three or test is tests[-1])
            ],
            "untested": [interaction_text(test.term) for test in tests[:-1] if test.aliased or not test.is_type_three],
            "splines": any(is_call(part, "ns", "bs") for variable in mean.variables for part in parts(variable))
            or any("ns(" in line or "bs(" in line for line in lines if "correlations(" not in line),
            "areal": any(model.covariance.has(Areal) for model in job.models),
            "term_freedom": {i + 1: job.freedom(test.weights) for i, test in enumerate(tests)} if job.forecast else {},
            "contrast_freedom": [job.freedom(job.questions.grid.weights(one)[None]) for _, one in job.contrasts],
            "longest": _longest_separations(job),
        }
    elif package.suffix == ".py":
        context |= {"mean": pymc.columns(job, mean), "intercept": mean.intercept, "contrasts": pymc.contrasts(job)}
        lines += context["mean"]
    return context | {"code": "\n".join(lines), "columns": table.named_in(lines)}


def _command_for_data(job: Job, suffix: str) -> str:
    """Return the command that writes a plan's script again, for the table of the real study."""
    study, words = job.measured.study, ["auditor", "report", "DATA.csv", "--outcome", "OUTCOME"]
    given = study.settings() | {"mean": str(job.models[0].mean), "model": str(job.models[0].covariance)}
    # A table's levels are sorted, so the plan's reference is named. Without windows, a late visit still has a place.
    given["contrast"] = tuple(_with_levels(job, asked) for asked in job.questions.contrasts)
    if study.source.schedule:
        given["schedule"] = re.sub(r"±[^,]*", "", study.source.schedule)
    for name in (name for name in _CARRIED_TO_DATA if name in given):
        for value in given[name] if isinstance(given[name], tuple) else [given[name]]:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    if job.confidence != 0.95:
        words += ["--alpha", f"{1 - job.confidence:.6g}"]
    return shlex.join([*words, "-o", f"fit{suffix}"])


def _with_levels(job: Job, asked: Asked) -> str:
    """Return a contrast's text, with both levels of each factor that it compares."""
    grid, parts = job.questions.grid, []
    for compared in asked.contrast.compared:
        column, levels = grid.columns_named(compared.column)[0], compared.levels
        if not levels and grid.is_factor(column) and len(grid.usual[column]) == 2:
            low, high = (grid.label(column, value) for value in grid.usual[column].tolist())
            levels = (high, low)
        parts.append(compared.column + (f"[{levels[0]} vs {levels[1]}]" if levels else ""))
    at = ", ".join(f"{name}={value}" for name, value in asked.contrast.at)
    return ":".join(parts) + (f" at {at}" if at else "")


def _longest_separations(job: Job) -> dict[str, float]:
    terms = [term for model in job.models for term in model.covariance]
    scales = {f"{term.label}.{name}": job.points.scale(axis) for term in terms for name, axis in term.decays.items()}
    return {name: scale.long for name, scale in scales.items() if scale}


def _comment(text: object) -> str:
    """Return any text as one line of ASCII."""
    return json.dumps(printable(str(text)))[1:-1].replace('\\"', '"')


def _file_name(name: str) -> str:
    """Return a file's name as a literal that R and Python read alike. Escapes would depend on the locale."""
    return json.dumps(name, ensure_ascii=False)


def methods_of(job: Job, fitter: Fitter | None) -> Methods:
    """Return how the main model's script estimates and tests, or with no script, how that is usually done."""
    if fitter is None:
        return Methods(REML if job.family == "gaussian" else LAPLACE, WALD, "")
    return PACKAGES[fitter].methods(job, job.models[0].covariance)
