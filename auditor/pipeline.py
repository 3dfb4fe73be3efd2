"""From a design to its audit. Nothing here reads, writes or prints."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from threadpoolctl import threadpool_limits

from auditor.analyzers.features import Features, Measurements, measure
from auditor.analyzers.indexing import index_records
from auditor.analyzers.treatments import Allocation, Marks, allocations, treatment_marks
from auditor.design import ColumnSummary, Design, Reading
from auditor.estimability.forecaster import Forecaster
from auditor.estimability.layout import DECLARED, THOROUGH
from auditor.fitters.job import Job
from auditor.fitters.scripts import Script, fitter_of, methods_of, script
from auditor.inference.detectable import with_detectable
from auditor.inference.effects import ContrastForecast, Effect, EffectForecast
from auditor.inference.power_results import PowerBasis
from auditor.inference.questions import Questions
from auditor.model.covariance import Covariance, Model
from auditor.model.equivalence import with_presets
from auditor.model.family import Family
from auditor.model.points import Points
from auditor.recommender.assessment import Assessment, Forecast, assess, effect_forecast, forecast
from auditor.recommender.assumed import assumed_decays
from auditor.recommender.candidates import Candidate, candidates
from auditor.recommender.choice import Choice, choose, forecaster_for
from auditor.recommender.column_findings import column_findings
from auditor.recommender.compose import Recommendation, Step
from auditor.recommender.design_table import TableRow, design_table
from auditor.recommender.examples import Example, examples
from auditor.recommender.false_positives import FalsePositives
from auditor.recommender.findings import Finding, ranked
from auditor.recommender.grouping_findings import grouping_findings
from auditor.recommender.grouping_rules import grouping_rulings, residual_ruling
from auditor.recommender.layouts import layout_name
from auditor.recommender.mean_findings import mean_findings
from auditor.recommender.model_findings import as_they_bear, model_findings, no_test, without_what_a_plan_settles
from auditor.recommender.needs import with_groupings_of
from auditor.recommender.planned import PlanWords, plan_words
from auditor.recommender.protocol import Protocol, protocol
from auditor.recommender.provenance import Provenance, provenance
from auditor.recommender.reading_findings import reading_findings
from auditor.recommender.review import Review, review
from auditor.recommender.skeleton import Stratum, strata, with_rates, with_strata_and_rates
from auditor.recommender.space_findings import overlap_finding, space_findings
from auditor.recommender.space_rules import space_rulings
from auditor.recommender.strata_findings import omission_findings, strata_findings
from auditor.recommender.summary import blind_spots, design_sentence, scarce_distances
from auditor.recommender.time_findings import time_findings
from auditor.recommender.time_rules import time_rulings
from auditor.recommender.whole_matrix import WholeMatrix, whole_matrix
from auditor.study import Study
from auditor.version import SCHEMA_VERSION
from auditor.wording import listed, quoted

# Told the name of each stage as it starts.
type Progress = Callable[[str], None]


@dataclass(frozen=True)
class Roles:
    """The column in each role. ``treatment`` is the first of the ``treatments``."""

    subject: str | None
    site: str | None
    time: str | None
    x: str | None
    y: str | None
    lon: str | None
    lat: str | None
    groups: tuple[str, ...]
    treatment: str | None
    outcome: str | None
    treatments: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Audit(Features):
    """Everything that a report shows, as plain data. An audit that was stored without a ``mean`` has no effects."""

    schema_version: int = SCHEMA_VERSION
    summary: str
    unit: str
    family: Family
    roles: Roles
    reading: Reading
    recommendation: Recommendation
    findings: tuple[Finding, ...]
    design_table: tuple[TableRow, ...]
    candidates: tuple[Candidate, ...]
    columns: tuple[ColumnSummary, ...] = ()
    layout: str | None = None
    plan: PlanWords | None = None
    allocations: tuple[Allocation, ...] = ()
    treatment_marks: Marks | None = None
    whole_matrix: WholeMatrix | None = None
    strata: tuple[Stratum, ...] = ()
    assumed_decays: dict[str, float] = field(default_factory=dict)
    mean: str | None = None
    effects: tuple[Effect, ...] = ()
    contrasts: tuple[ContrastForecast, ...] = ()
    power: PowerBasis | None = None
    model: Assessment | None
    forecast: Forecast | None
    examples: tuple[Example, ...]
    review: Review | None
    protocol: Protocol
    code: Script
    scarce_distances: str | None
    blind_spots: tuple[str, ...]
    provenance: Provenance


@dataclass(frozen=True, eq=False)
class AuditedDesign:
    """An audit with what it was made from. ``models`` are those of its script, each with its role.

    ``valued`` is the first one's covariance at the values that were assumed. ``used`` is the audit's own forecaster.
    """

    audit: Audit
    measured: Measurements
    models: list[tuple[str, Model]]
    declared: Covariance | None
    valued: Covariance
    used: Forecaster | None = None

    def __getstate__(self) -> dict[str, object]:
        # Points hold functions, which cannot be pickled, so they are worked out again.
        return {one.name: getattr(self, one.name) for one in fields(self)} | {"used": None}

    @cached_property
    def forecaster(self) -> Forecaster:
        """The design, ready for any covariance under the audit's mean."""
        return self.used or forecaster_for(self.measured, index_records(self.measured), self.model.mean)

    @cached_property
    def questions(self) -> Questions:
        """What is asked of the mean."""
        return Questions(self.measured.design, self.forecaster.records.mean)

    @property
    def points(self) -> Points:
        """The indices of every record."""
        return self.forecaster.points

    @property
    def model(self) -> Model:
        """The declared model, or else the starting one."""
        return self.models[0][1]

    def job(self) -> Job:
        """Return what a script is written from."""
        with one_thread():
            engine = None
            if not self.measured.study.analysis.no_forecast:
                engine = self.forecaster.effects_engine(self.valued, DECLARED if self.declared else THOROUGH)
            return _job(self.measured, EffectForecast(self.questions, engine, self.valued), self.models)


def _job(measured: Measurements, answers: EffectForecast, models: list[tuple[str, Model]]) -> Job:
    forecast = answers if answers.fixed and answers.model.dependence.terms else None
    return Job(measured, answers.questions, tuple(model for _, model in models), forecast)


def no_progress(stage: str) -> None:
    """Report nothing."""


def one_thread() -> Any:
    """Keep linear algebra to one thread: our matrices are small, and threads waiting on each other cost more."""
    return threadpool_limits(1, user_api="blas")


def run(design: Design, study: Study, progress: Progress = no_progress, *, wrong_models: bool = True) -> AuditedDesign:
    """Measure, judge and forecast. An audit that no one will read can spare the fits of ``wrong_models``."""
    # Once it has freed a block this large, glibc reuses smaller ones in place of mapping each afresh. With a fixed
    # factor of 200 levels, that saves 2 s of page faults in a 6 s report.
    bytes(32_000_000)
    with one_thread():
        return _run(design, study, progress, wrong_models=wrong_models)


def prepared(design: Design, study: Study) -> tuple[Measurements, Points, Covariance | None]:
    """Measure a design, and check what it states. A model in another notation takes our presets' names where it can."""
    stated, measured = design.stated, measure(design, study)
    measured, points = with_groupings_of(measured, index_records(measured), stated.covariance)
    for covariance in filter(None, (stated.covariance, stated.truth)):
        covariance.check(points)
    if stated.covariance and stated.written:
        return measured, points, with_presets(stated.covariance, points)
    return measured, points, stated.covariance


def _run(design: Design, study: Study, progress: Progress, *, wrong_models: bool) -> AuditedDesign:
    progress("Measuring")
    measured, points, declared = prepared(design, study)

    progress("Judging candidates")
    confounding = overlap_finding(measured, points)
    by_rule = [
        *grouping_rulings(measured),
        *time_rulings(measured),
        *space_rulings(measured, confounded=bool(confounding and confounding.severity == "problem")),
        residual_ruling(measured),
    ]
    choice = choose(measured, points, by_rule, declared, fitter_of)
    needs, start, questions, forecaster = choice.needs, choice.start, choice.questions, choice.forecaster
    measured, main = needs.measured, declared or start

    progress("Composing a model")
    fallbacks = choice.composer.fallbacks(main)
    of_start = choice.composer.fallbacks(start) if declared else fallbacks
    models = _script_models(study, choice, declared, fallbacks)
    answers = effect_forecast(forecaster, questions, main, declared=bool(declared))
    job = _job(measured, answers, models)
    code = script(job, [role for role, _ in models])

    progress("Forecasting")
    decays = assumed_decays(choice, answers.model)
    rates = FalsePositives(choice, answers.model, decays, with_scenarios=wrong_models)
    assessment, outlook = None, None
    if forecaster:
        if main.terms:
            assessment = assess(measured, forecaster, main, answers, declared=bool(declared))
        progress("Scanning decays")
        outlook = forecast(measured, forecaster, questions, choice.evaluated, start, declared, decays)
    order_costs = outlook.visit_order if outlook else ()

    findings = [
        *reading_findings(measured),
        *grouping_findings(measured),
        *time_findings(measured, order_costs),
        *space_findings(measured),
        *filter(None, [confounding]),
        *mean_findings(questions, needs.tested),
        *column_findings(needs, declared),
        *strata_findings(rates, main),
        *omission_findings(rates, declared=bool(declared)),
    ]
    if untestable := [name for name in rates.deciding if answers.has_no_test(rates.weights[name])]:
        findings.append(no_test(untestable))
    if declared:
        findings += model_findings(declared, choice, assessment, untestable, order_costs)
    if study.source.plan:
        findings = without_what_a_plan_settles(findings, main)
    ordered = ranked(as_they_bear(findings, main))
    if assessment and any(f.severity == "problem" and f.section != "forecast" for f in ordered):
        # A remedy worked out on a design that is misread or confounded would mislead.
        assessment = replace(assessment, remedy=None)
    audit = Audit(
        **vars(measured.features),
        summary=design_sentence(measured),
        unit=design.unit_noun,
        family=study.analysis.family,
        roles=_roles(study),
        reading=_reading(design, job.models[0]),
        recommendation=choice.composer.recommend(start, choice.dropped, [step for _, step in of_start]),
        findings=ordered,
        review=review(declared, rates, ordered, assessment) if declared else None,
        protocol=protocol(
            measured, job.models[0], tuple(step for _, step in fallbacks), methods_of(job, code.fitter), job.confidence
        ),
        code=code,
        design_table=design_table(measured.features),
        candidates=candidates(choice.rulings, start, choice.evaluated),
        columns=design.columns,
        layout=layout_name(needs),
        strata=strata(needs),
        mean=str(choice.mean),
        effects=with_detectable(with_strata_and_rates(answers.effects(), needs, rates), answers, main, study.analysis),
        plan=plan_words(measured),
        allocations=allocations(design),
        treatment_marks=treatment_marks(measured),
        whole_matrix=whole_matrix(measured, needs.points, answers.model),
        contrasts=with_rates(answers.contrasts(), rates),
        assumed_decays=decays,
        model=assessment,
        forecast=outlook,
        examples=examples(choice, answers.model, decays),
        scarce_distances=scarce_distances(measured.features.space),
        blind_spots=blind_spots(measured),
        provenance=provenance(measured),
    )
    return AuditedDesign(audit, measured, models, declared, answers.model, forecaster)


def _script_models(
    study: Study, choice: Choice, declared: Covariance | None, fallbacks: list[tuple[Covariance, Step]]
) -> list[tuple[str, Model]]:
    listed = [("Declared model", declared)] if declared else [("Starting model", choice.start)]
    listed += [("Fallback", covariance) for covariance, _ in fallbacks]
    # A plan's script holds only what its protocol states.
    if not study.source.plan and {term.specs for term in choice.start} not in (
        {term.specs for term in covariance} for _, covariance in listed
    ):
        listed.append(("Starting model from the design", choice.start))
    return [(role, Model(choice.mean, covariance, study.analysis.family)) for role, covariance in listed]


def _roles(study: Study) -> Roles:
    roles = study.roles
    places = (roles.x, roles.y, roles.lon, roles.lat)
    first = next(iter(roles.treatment), None)
    return Roles(roles.subject, roles.site, roles.time, *places, roles.group, first, roles.outcome, roles.treatment)


def _reading(design: Design, model: Model) -> Reading:
    """Add to the loader's notes any likely treatment, and how a text in another notation was read."""
    stated, reading = design.stated, design.reading
    likely = [quoted(column.name) for column in design.columns if column.kind == "likely treatment"]
    if likely and not (design.treatments or stated.mean):
        hint = f"{listed(likely)} may be what the study compares; if so, declare that with --treatment."
        reading = replace(reading, notes=(*reading.notes, hint))
    if not stated.written:
        return reading
    read_as = f"The model is read as {model.covariance if model.covariance.terms else 'having no random term'}"
    if stated.mean:
        read_as += f", with the mean {stated.mean}"
    if design.size:
        read_as += f", and {quoted(design.size.name)} as its {'trials' if model.family == 'binary' else 'exposure'}"
    return replace(reading, translated=True, notes=(*reading.notes, f"{read_as}.", *stated.notes))
