"""Findings about the strata: what was assumed of them, what a model lacks, and treatments that follow time."""

from collections.abc import Iterator

import numpy as np

from auditor.analyzers.tested import names_in
from auditor.arrays import determines, representatives
from auditor.model.covariance import Covariance
from auditor.model.expressions import interaction_text
from auditor.recommender.default_mean import changes_over_time
from auditor.recommender.false_positives import FalsePositives, Omission, Scenario
from auditor.recommender.findings import Code, Finding, Severity
from auditor.recommender.layouts import layout_name
from auditor.recommender.needs import Needs, name_of, reason_for
from auditor.recommender.skeleton import is_assumed
from auditor.recommender.thresholds import NOMINAL_RATE, TOLERATED_RATE
from auditor.wording import agree, count, listed, percent, quoted

# Below this rate, a term that no test needs is not worth a note.
_NOTICEABLE_RATE = 0.06


def strata_findings(rates: FalsePositives, model: Covariance) -> Iterator[Finding]:
    """Ask about the strata that the table cannot settle, and judge a treatment that changes with time."""
    needs = rates.choice.needs
    yield from _assumed(rates)
    yield from _may_vary(needs, model)
    yield from _over_time(needs)


def _assumed(rates: FalsePositives) -> Iterator[Finding]:
    needs = rates.choice.needs
    unstated = not needs.measured.design.treatments
    asked = [need for need in needs.all if is_assumed(need, needs) and (unstated or not need.optional)]
    if not asked or asked[0].unit is None:
        return
    need, unit = asked[0], asked[0].unit
    factor, within = need.across[0], quoted(unit.name)
    question = f"Was each level of {quoted(factor)} given once in each {within}, to several rows together?"
    if unit is needs.measured.design.subject:
        question = f"Can the effect of {quoted(factor)} differ between subjects?"
    if need.optional:
        message = f"{question} The model says not, and the review takes its word."
        advice = f"If it was, add --assigned {factor}={':'.join(need.columns)}."
    else:
        kept = listed(name_of(one) for one in asked if not one.optional)
        message = f"{question} We assume so, and test against {kept}, since that is valid either way."
        if rate := rates.rate_without(need):
            message += (
                f" Without that term, {percent(rate)} of such studies would find an effect of {quoted(factor)} where "
                f"there is none, if its variance is {rates.size_words}."
            )
        advice = f"If every row was randomised by itself, add --assigned {factor}=each-row."
    yield Finding(Code.STRATUM_ASSUMED, "note", "effects", message, advice, {"strata": len(asked)})


def _may_vary(needs: Needs, model: Covariance) -> Iterator[Finding]:
    if not needs.measured.design.treatments:
        return
    spare = [need for need in needs.all if need.optional and need.unit and not needs.is_met(need, model)]
    if not spare or spare[0].unit is None:
        return
    need, unit = spare[0], spare[0].unit
    freedom = unit.size - 1
    yield Finding(
        Code.EFFECT_MAY_VARY,
        "note",
        "effects",
        f"The test of {quoted(interaction_text(need.terms[0]))} holds for these {unit.size:,} levels of "
        f"{quoted(unit.name)}. If the effect differs between them, a claim about {quoted(unit.name)} in general "
        f"rests on about {count(freedom, 'degree')} of freedom, and has a wider interval.",
        f"To make that claim, add a random term for {name_of(need)}.",
        {"levels": unit.size},
    )


def _over_time(needs: Needs) -> Iterator[Finding]:
    design, arm = needs.measured.design, needs.measured.design.treatment
    clock = design.clock
    if not (clock and arm and arm.size > 1):
        return
    timed = any(clock.name in names_in(term) for term in needs.mean.terms)
    periods = needs.has_fixed_levels(clock.codes)
    if 2 * len(clock.values) <= design.rows and determines(clock.codes, arm.codes):
        switches = np.count_nonzero(np.diff(arm.codes[representatives(clock.codes)]))
        yield Finding(
            Code.CONFOUNDED_FACTORS,
            "problem" if switches < arm.size and not timed else "caution",
            "effects",
            f"At each time every row has the same {quoted(arm.name)}, so its effect cannot be told from anything "
            "else that changed with time.",
            "Keep some units as concurrent controls, or state the assumed time trend.",
        )
    elif design.treatment_follows_time:
        severity: Severity = "caution" if timed else "problem"
        advice = "Give each time point a fixed effect; a linear trend is not enough."
        if periods or (needs.measured.design.stated.covariance or Covariance(())).find("period"):
            severity, advice = "note", "The model gives each time point an effect, which allows for that."
        yield Finding(
            Code.CONFOUNDED_FACTORS,
            severity,
            "effects",
            f"Units change {quoted(arm.name)} as the study goes on, as in a stepped wedge, so any change over "
            "time can pass for its effect.",
            advice,
        )
    if changes_over_time(design, arm) and "crossover" in (layout_name(needs) or ""):
        yield Finding(
            Code.CARRYOVER,
            "note",
            "effects",
            f"Units cross over between the levels of {quoted(arm.name)}. The model assumes that no effect carries "
            "over into the next period, which the table cannot show.",
            "Justify the washout, since a test for carryover has little power.",
        )


def lacks_treated_unit(omission: Omission, needs: Needs, model: Covariance) -> bool:
    """Say whether an omission is of the unit that got a treatment. One that nobody named counts only if all are."""
    need, design = omission.need, needs.measured.design
    if need is None or need.kind not in ("unit", "sequence") or need.unit is None:
        return False
    named = not design.reading.inferred or need.unit.name in design.assigned.values()
    return named or not model.dependence.terms


def omission_findings(rates: FalsePositives, *, declared: bool) -> Iterator[Finding]:
    """Report what the model lacks, from the gravest down, as one finding for each severity."""
    needs, model = rates.choice.needs, rates.valued
    scenarios = {one.omission: one for one in rates.scenarios}
    omissions: list[Omission | None] = [*rates.omissions]
    if None in scenarios:
        omissions = [None, *(one for one in rates.omissions if lacks_treated_unit(one, needs, model))]
    graded: dict[Severity, list[Omission | None]] = {"problem": [], "caution": [], "note": []}
    for omission in omissions:
        worst = rates.worst(scenarios[omission]) if omission in scenarios else None
        unmeasured = worst is None or scenarios[omission].on_subset
        if omission and not (declared or needs.tested.terms):
            continue
        if omission and lacks_treated_unit(omission, needs, model):
            graded["problem"].append(omission)
        elif (worst and worst[1].rate > TOLERATED_RATE) or (unmeasured and omission and omission.need):
            graded["caution"].append(omission)
        elif declared and omission and (omission.need or not worst or worst[1].rate > _NOTICEABLE_RATE):
            graded["note"].append(omission)
    for severity, own in graded.items():
        if own:
            yield _lacking(severity, own, [scenarios[one] for one in own if one in scenarios], rates, declared=declared)


def _lacking(
    severity: Severity,
    omissions: list[Omission | None],
    scenarios: list[Scenario],
    rates: FalsePositives,
    *,
    declared: bool,
) -> Finding:
    terms = [one for one in omissions if one]
    message = "The model differs from the stated truth."
    if terms:
        message = f"The model leaves out {listed(f'the {one.term.title}' for one in terms)}."
    need = next((one.need for one in terms if one.need), None)
    message += f" {reason_for(need)}" if need else ""
    evidence = {}
    if measured := [(worst, one) for one in scenarios if (worst := rates.worst(one))]:
        (name, risk), scenario = max(measured, key=lambda pair: pair[0][1].rate)
        given = "Under that truth"
        if scenario.omission:
            given = (
                f"If {'its variance' if len(terms) == 1 else f'the variance of {scenario.cause}'} is {rates.size_words}"
            )
        rate = ("at least " if scenario.on_subset else "") + percent(max(risk.rate, NOMINAL_RATE))
        message += (
            f" {given}, a {NOMINAL_RATE:.0%} test of {spoken(name)} would reject a true null in {rate} of studies."
        )
        evidence["false_positive_rate"] = round(risk.rate, 4)
    advice = f"Add {agree(len(terms), 'it', 'them')}." if terms else "Fit the structure that you believe in."
    if terms and not declared:
        advice = "The design cannot support a fuller model. Treat that test with caution, or enlarge the design."
    if severity == "note":
        advice = "The tests hold without it." if measured else "Check the residuals for it."
    return Finding(Code.MODEL_OMITS_DEPENDENCE, severity, "effects", message, advice, evidence)


def spoken(name: str) -> str:
    """Return the name of a test as prose has it."""
    return name if name.startswith("the ") else quoted(name)
