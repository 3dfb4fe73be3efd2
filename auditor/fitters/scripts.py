"""Choose a package, and write its script for a list of models."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from auditor.covariance.model import Model
from auditor.errors import ModelError
from auditor.fitters import glmmtmb, mgcv, mmrm, nlme, pymc, sas
from auditor.fitters.job import Code, Inexpressible, Job
from auditor.study import Fitter
from auditor.templating import fill
from auditor.wording import listed


@dataclass(frozen=True)
class Package:
    """A fitting package: its name in prose, the suffix of its scripts, and its translator."""

    title: str
    suffix: str
    write: Callable[[Job, Model], Code]


# In order of preference.
PACKAGES: dict[Fitter, Package] = {
    "mmrm": Package("mmrm", ".R", mmrm.write),
    "nlme": Package("nlme", ".R", nlme.write),
    "glmmTMB": Package("glmmTMB", ".R", glmmtmb.write),
    "mgcv": Package("mgcv", ".R", mgcv.write),
    "pymc": Package("PyMC", ".py", pymc.write),
    "sas": Package("SAS", ".sas", sas.write),
}
SUFFIXES = (".R", ".py", ".sas")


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


def _attempt(fitter: Fitter, job: Job, model: Model) -> Code | str:
    try:
        return PACKAGES[fitter].write(job, model)
    except Inexpressible as reason:
        return str(reason)


def _others(job: Job, model: Model) -> str:
    able = [
        f"{package.title} (--fitter {fitter})"
        for fitter, package in PACKAGES.items()
        if isinstance(_attempt(fitter, job, model), Code)
    ]
    return f"{listed(able)} can." if able else "None of the packages that this audit writes for can."


def script(job: Job, models: Sequence[tuple[str, Model]], *, suffix: str | None = None, data: str = "fit") -> Script:
    """Write the script for some models, each with its role, in the chosen package or the best for the first model.

    A ``suffix`` limits the choice to one language, and makes it an error if nothing can be written.
    """
    study, main = job.survey.study, models[0][1]
    attempts = {fitter: _attempt(fitter, job, main) for fitter in PACKAGES}
    support = tuple(Support(fitter, found if isinstance(found, str) else None) for fitter, found in attempts.items())
    wanted = [
        f
        for f in PACKAGES
        if study.fitter in (None, f) and (suffix is None or suffix.lower() == PACKAGES[f].suffix.lower())
    ]
    if not wanted and study.fitter:
        raise ModelError(f"--fitter {study.fitter} writes {PACKAGES[study.fitter].suffix} files, not {suffix}.")
    if not main.find("unstructured", "toeplitz") and not any(term.heterogeneous for term in main):
        wanted.sort(key=lambda fitter: fitter == "mmrm")
    fitter = next((f for f in wanted if isinstance(attempts[f], Code)), None)
    if fitter is None:
        reasons = "; ".join(f"{PACKAGES[f].title} {attempts[f]}" for f in wanted)
        message = f"Cannot write {main}: {reasons}. {_others(job, main)}"
        if suffix:
            raise ModelError(message)
        return Script(None, None, None, message, support)

    package, entries = PACKAGES[fitter], []
    for role, model in models:
        found = attempts[fitter] if model is main else _attempt(fitter, job, model)
        obstacle = f"{package.title} {found}. {_others(job, model)}" if isinstance(found, str) else None
        entries.append({"role": role, "model": str(model), "code": None if obstacle else found, "obstacle": obstacle})
    columns = [job.column(index) for index in job.indices(model for _, model in models)]
    groups = {job.column(f"group:{group.name}"): group.name for group in job.survey.design.groups}
    text = fill(
        f"code/script{package.suffix}.jinja",
        study.templates,
        {"comment": comment, "string": string, "sas_string": sas_string},
        job=job,
        fitter=fitter,
        entries=entries,
        columns=list(dict.fromkeys(columns)),
        terms={term.name for entry, (_, model) in zip(entries, models, strict=True) if entry["code"] for term in model},
        renamed={
            name: own
            for name, own in (groups | {n: c.name for n, c in job.effects.items()}).items()
            if name != own and name in (*columns, *job.effects)
        },
        crossed=next((term.partition(":")[2] for term in job.mean_terms(main) if ":" in term), None),
        data=data,
    )
    status = " It has not been executed, so check its log." if fitter == "sas" else ""
    return Script(fitter, package.suffix, text, f"The script is for {package.title}.{status}", support)


def string(text: str) -> str:
    """Return text as a string literal that R and Python read alike.

    Examples
    --------
    >>> print(string('жен "1"'))
    "жен \\"1\\""
    """
    return json.dumps(text, ensure_ascii=False)


def sas_string(text: str) -> str:
    """Return text in single quotes, inside which SAS expands no macro."""
    return "'" + text.replace("'", "''") + "'"


def comment(text: object) -> str:
    """Return any text as one line of ASCII that can neither end a comment nor call a SAS macro.

    Examples
    --------
    >>> print(comment("a*/b\\n%x;"))
    a_/b\\n_x_
    """
    return json.dumps(str(text))[1:-1].replace('\\"', '"').translate(str.maketrans("*%&;", "____"))
