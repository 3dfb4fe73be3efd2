"""Designs side by side, under one model and one set of assumptions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from auditor.design import Design
from auditor.errors import ModelError, OptionError
from auditor.estimability.verdict import WEAK_SE
from auditor.inference.power import detectable_distance, undeclared
from auditor.inference.power_results import PowerBasis
from auditor.model.covariance import Covariance
from auditor.pipeline import Audit, AuditedDesign, Progress, prepared, run
from auditor.planning.power import with_power
from auditor.recommender.needs import with_groupings_of
from auditor.study import Analysis, Study
from auditor.version import SCHEMA_VERSION
from auditor.wording import listed, percent, quoted, time_value

Aim = Literal["covariance", "mean", "trend", "treatment", "contrast"]
AIMS: dict[Aim, str] = {
    "covariance": "the covariance parameters",
    "mean": "the mean",
    "trend": "the trend",
    "treatment": "the treatment effect",
    "contrast": "the contrast",
}
_NEEDED_FOR = {"trend": "--time", "treatment": "--treatment", "contrast": "a --contrast that they can estimate"}
# Standard errors within this share of each other are a tie.
TIE = 0.03
_INPUTS = ("sd", "icc", "cac", "iac", "decay_per_period", "icc_scale", "overdispersion")
_ABOUT_TESTS = ("contrast", "effect", "risks", "rates", "yearly_change", "margin", "alpha", "sides", "power")


@dataclass(frozen=True)
class Measure:
    """One quantity in each design; None where a design lacks it or cannot identify it."""

    name: str
    values: tuple[float | None, ...]


@dataclass(frozen=True)
class Proposal:
    """One addition to a design, and the rows that it takes."""

    what: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Audits of several designs, in the order given.

    ``precision`` holds standard errors: of the least precise deciding covariance parameter, and
    of each fixed effect. ``leads`` says only which is best for the aim or the contrast.
    ``shortfall`` sets a table against its plan. ``proposals`` turn the first
    design into the second. ``assumed_values`` are those of the model that the user did not declare.
    """

    schema_version: int = SCHEMA_VERSION
    names: tuple[str, ...]
    model: str
    assumptions: tuple[str, ...]
    conclusion: str
    leads: str = ""
    effort: tuple[Measure, ...]
    precision: tuple[Measure, ...]
    shortfall: tuple[str, ...] = ()
    proposals: tuple[Proposal, ...] = ()
    assumed_values: tuple[str, ...] = ()
    designs: tuple[Audit, ...]


def under(design: Design, study: Study, covariance: Covariance | None) -> tuple[Design, Study]:
    """Return a design and its study with another covariance declared, or none. Any stated mean stays."""
    stated = replace(design.stated, covariance=covariance, written=None)
    return replace(design, stated=stated), study.with_options(model=covariance and str(covariance))


@contextmanager
def _naming(audited: AuditedDesign) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        source = audited.audit.reading.source
        raise ModelError(f"{source}: {error.for_command} Give a --model that suits every design.") from error


def _check_units(described: Sequence[AuditedDesign]) -> None:
    for part in ("time", "space"):
        if len(units := {getattr(w.audit, part).unit for w in described if getattr(w.audit, part)}) > 1:
            raise OptionError(
                f"The designs measure {part} in different units: {listed(sorted(units))}. Declare one unit for all."
            )


def common_model(designs: Sequence[tuple[Design, Study]]) -> tuple[Covariance, list[str]]:
    """Return the declared model, or what all designs share of the first one's, and the values that were filled in."""
    described = [run(*under(design, study.with_options(no_forecast=True), None)) for design, study in designs]
    declared: dict[str, Covariance] = {}
    for (design, study), audited in zip(designs, described, strict=True):
        with _naming(audited):
            if design.stated.covariance and (covariance := prepared(design, study)[2]):
                declared[str(covariance)] = covariance
    if len(declared) > 1:
        raise OptionError(f"The designs declare different models: {listed(sorted(declared))}. Give one with --model.")
    _check_units(described)
    model = next(iter(declared.values()), None)
    kept = []
    wanted = model or run(*designs[0], wrong_models=False).model.covariance
    for term in wanted:
        try:
            for audited in described:
                with _naming(audited):
                    term.check(with_groupings_of(audited.measured, audited.points, Covariance((term,)))[1])
        except ModelError:
            if model:
                raise
        else:
            kept.append(term)
    if not kept and wanted.terms:
        raise OptionError("The designs have no random term in common. Give a --model that suits them all.")
    # Values are typical of the first design, not its best case, which would favour it.
    shared = Covariance(tuple(kept))
    filled = shared.assume(with_groupings_of(described[0].measured, described[0].points, shared)[1])
    valued = Covariance(tuple(old.assume_roundly(new, 3) for old, new in zip(kept, filled, strict=True)))
    return valued, undeclared(shared, filled)


def compare(
    names: Sequence[str], designs: Sequence[tuple[Design, Study]], aim: Aim | None, progress: Progress
) -> Comparison:
    """Audit each design under one model, family and set of values."""
    first = designs[0][1]
    inputs = {tuple(study.option(name) for name in _INPUTS) for _, study in designs}
    if first.analysis.has_correlations and len(inputs) == 1:
        # The same correlations give other terms with other visits, or after a baseline.
        _check_units([run(design, study.with_options(no_forecast=True)) for design, study in designs])
        assumed = list[str]()
    else:
        model, assumed = common_model(designs)
        designs = [under(design, study, model) for design, study in designs]
    if len({(study.analysis.family, study.analysis.prevalence, study.analysis.mean_count) for _, study in designs}) > 1:
        raise OptionError(
            "The designs assume different outcomes. Give one --family, with its --prevalence or --mean-count."
        )
    if first.analysis.no_forecast:
        raise OptionError("A comparison rests on forecasts; leave out --no-forecast.")
    if len({tuple(study.option(name) for name in _ABOUT_TESTS) for _, study in designs}) > 1:
        raise OptionError(
            "The designs declare different contrasts, effects or tests. Give one set for all, as options."
        )
    audited = (run(design, study.with_options(no_forecast=False), progress) for design, study in designs)
    # An appendix states the first design in full.
    audits = [
        with_power(one, in_full=i == 0 and first.report.kind == "appendix", assumed=assumed)
        for i, one in enumerate(audited)
    ]
    comparison = replace(side_by_side(names, audits, aim), assumed_values=tuple(assumed))
    planned = [study.source.plan is not None for _, study in designs]
    if len(designs) == 2 and sum(planned) == 1:
        return replace(comparison, shortfall=_shortfall(comparison, planned.index(True)))
    return comparison


def _errors(audit: Audit) -> dict[str, float | None]:
    errors: dict[str, float | None] = {}
    if audit.model:
        deciding = [p.se_log for p in audit.model.parameters if p.decides]
        errors["covariance"] = None if None in deciding or not deciding else max(filter(None, deciding))
        errors |= {p.effect: p.se for p in audit.model.precision}
    if audit.contrasts and audit.contrasts[0].df:
        errors["contrast"] = audit.contrasts[0].se
    return errors


def _as_detectable(audits: Sequence[Audit]) -> Measure:
    """Return what the first contrast can detect in each design, which depends on its degrees of freedom too."""
    sizes = []
    for audit in audits:
        first = audit.contrasts[0]
        distance = first.df and detectable_distance(audit.power or PowerBasis.of(Analysis()), first.df)
        sizes.append(distance * first.se if distance and first.se else None)
    return Measure("contrast", tuple(sizes))


def side_by_side(names: Sequence[str], audits: Sequence[Audit], aim: Aim | None) -> Comparison:
    """Tabulate audits of one model, and say how they trade off."""
    model = audits[0].model
    effort: dict[str, list[int | None]] = {
        "rows": [a.counts.rows - a.counts.rows_excluded for a in audits],
        "subjects": [a.counts.subjects for a in audits],
        "sites": [a.counts.sites for a in audits],
        "visits": [a.time.visits if a.time else None for a in audits],
    }
    errors = [_errors(audit) for audit in audits]
    precision = tuple(
        Measure(name, tuple(e.get(name) for e in errors)) for name in AIMS if any(name in e for e in errors)
    )
    if aim != "treatment" and all("contrast" in own for own in errors):
        # The user's contrast takes the place of our own reading of the treatment's effect.
        precision = tuple(measure for measure in precision if measure.name != "treatment")
    if aim and aim not in [measure.name for measure in precision]:
        raise OptionError(f"These designs have no {aim} to aim at. It needs {_NEEDED_FOR.get(aim, 'a mean')}.")
    if not precision:
        raise OptionError("These designs have no random term to compare them by. Give a --contrast.")
    ranked = tuple(_as_detectable(audits) if measure.name == "contrast" else measure for measure in precision)
    leads, advice = _trade_off(
        names, ranked, aim, correlated=not all(a.model and a.model.only_variances_imprecise for a in audits)
    )
    chief = tuple(one for one in ranked if one.name == (aim or "contrast"))
    return Comparison(
        names=tuple(names),
        model=audits[0].protocol.model,
        assumptions=model.assumptions if model else (),
        conclusion=" ".join(filter(None, (leads, advice))),
        leads=_trade_off(names, chief, aim, correlated=False)[0] if chief else leads,
        effort=tuple(
            Measure(name, tuple(None if n is None else float(n) for n in values))
            for name, values in effort.items()
            if any(values)
        ),
        precision=precision,
        designs=tuple(audits),
    )


def _trade_off(
    names: Sequence[str], precision: tuple[Measure, ...], aim: Aim | None, *, correlated: bool
) -> tuple[str, str]:
    """Say which design is the most precise for what, and then which to choose."""
    leads: dict[tuple[str, ...], list[str]] = {}
    covariance = [value for measure in precision if measure.name == "covariance" for value in measure.values]
    hopeless = bool(covariance) and all(value is None or value > WEAK_SE for value in covariance)
    for measure in precision[1:] if hopeless else precision:
        if known := [value for value in measure.values if value]:
            best = tuple(
                n for n, value in zip(names, measure.values, strict=True) if value and value <= (1 + TIE) * min(known)
            )
            leads.setdefault(best, []).append(next(words for key, words in AIMS.items() if key == measure.name))
    sentences = [
        f"The designs are about equally precise for {listed(what)}."
        if len(best) == len(names)
        else f"{listed(map(quoted, best))} {'is' if len(best) == 1 else 'are'} the most precise for {listed(what)}."
        for best, what in leads.items()
    ]
    if hopeless and correlated:
        sentences.append("None can estimate every covariance parameter of this model.")
    chosen = next((best for best, what in leads.items() if aim and AIMS[aim] in what), None)
    advice = "" if aim else "Which is best depends on the goal and on the effort."
    if aim and chosen and len(chosen) < len(names):
        advice = (
            f"With {AIMS[aim]} as the goal, choose {' or '.join(map(quoted, chosen))}, if the effort is acceptable."
        )
    return " ".join(sentences), advice


def _shortfall(comparison: Comparison, plan: int) -> tuple[str, ...]:
    """Say what the table lacks of its plan, and what that cost."""
    lines = []
    for measure in comparison.effort:
        planned, achieved = measure.values[plan], measure.values[1 - plan]
        if planned and achieved is not None and achieved != planned:
            lines.append(
                f"{achieved:,.0f} {measure.name} were achieved against {planned:,.0f} planned "
                f"({percent(achieved / planned)})."
            )
    seen = [t.participation.visits if (t := audit.time) and t.participation else () for audit in comparison.designs]
    if [v.time for v in seen[0]] == [v.time for v in seen[1]]:
        short = [
            f"{p.units - a.units:,} at {time_value(p.time)}"
            for p, a in zip(seen[plan], seen[1 - plan], strict=True)
            if a.units < p.units
        ]
        lines += [f"By planned time, the table is short of {listed(short, 24)}."] if short else []
    for measure, words in zip(
        comparison.precision,
        [w for key, w in AIMS.items() if key in [m.name for m in comparison.precision]],
        strict=True,
    ):
        planned, achieved = measure.values[plan], measure.values[1 - plan]
        if planned and not achieved:
            lines.append(f"The table cannot estimate {words} at all.")
        elif planned and achieved and abs(achieved / planned - 1) > TIE:
            lines.append(
                f"For {words}, the standard error is {percent(abs(achieved / planned - 1))} "
                f"{'larger' if achieved > planned else 'smaller'} than planned."
            )
    return tuple(lines) or ("The table matches its plan in effort and in precision.",)


def read_against(study: Study, planned: Study) -> Study:
    """Return a table's study with its plan's schedule and assumptions, where it has none of its own."""
    plan = planned.source.plan
    assert plan is not None
    shared = {key: study.option(key) or planned.option(key) for key in ("time_unit", "distance_unit")}
    if not study.analysis.contrast:
        shared |= {key: planned.option(key) for key in _ABOUT_TESTS}
    if study.analysis.family == "gaussian" and planned.analysis.family != "gaussian":
        shared |= {key: planned.option(key) for key in ("family", "prevalence", "mean_count")}
    timed = study.roles.time or study.source.wide or not study.has_roles
    if len(plan.visits) > 1 and timed and not study.source.schedule:
        shared["schedule"] = ",".join(f"{time:.12g}" for time in plan.visits)
    return study.with_options(**shared)
