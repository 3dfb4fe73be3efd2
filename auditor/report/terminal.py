"""A few lines that say what an audit found."""

from auditor.inference.effects import ContrastForecast, Effect
from auditor.model.matrices import check_matrix, transitions
from auditor.notation.terms import parse_terms
from auditor.pipeline import Audit
from auditor.planning.comparison import Comparison
from auditor.recommender.explain import decay_words
from auditor.recommender.findings import Finding
from auditor.report.opening import headline
from auditor.report.power_words import power_words
from auditor.wording import degrees_of_freedom, number, percent, power_percent, sentence
from auditor.worked_matrix import covariance_matrix, listed_points, valued

FINDINGS_SHOWN = 5
TESTS_SHOWN = 7
PROPOSALS_SHOWN = 8
MARKS = {"problem": "■", "caution": "▲", "note": "●"}


def _finding(finding: Finding) -> str:
    return f"{MARKS[finding.severity]} {finding.severity}: {finding.message}" + (
        "" if finding.severity == "note" else f" {finding.advice}"
    )


def _stratum_words(stratum: str | None) -> str:
    return "rows" if stratum == "rows" else f"levels of {stratum}"


def effect_words(effect: Effect) -> str:
    """Return a term with what tests it."""
    if effect.aliased:
        return f"{effect.term}: aliased, so it has no test"
    words = f"{effect.term}: against the variation between {_stratum_words(effect.stratum)}"
    if effect.denominator_df:
        words += f", on {degrees_of_freedom(effect.denominator_df)}"
    if effect.false_positive_rate and effect.false_positive_cause and round(effect.false_positive_rate, 2) != 0.05:
        words += f"; {percent(effect.false_positive_rate)} false positives"
    return words


def contrast_words(contrast: ContrastForecast) -> str:
    """Return a contrast with its forecast."""
    if not contrast.estimable:
        return f"{contrast.contrast}: not determined by this design"
    if contrast.se is None:
        return f"{contrast.contrast}: not assessed"
    if contrast.df is None:
        return f"{contrast.contrast}: its standard error cannot be estimated"
    return f"{contrast.contrast}: standard error {number(contrast.se)} on {degrees_of_freedom(contrast.df)}"


def _models(audit: Audit) -> list[str]:
    """Return the declared model with its fallback and ours, or else the starting model with its fallback."""
    start, model = audit.recommendation.start, audit.model
    fallback = [f"Fall back   {step.model}" for step in audit.protocol.fallbacks[:1]]
    verdict = model.verdict if model and not model.declared else start.verdict
    ours = f"Start with  {start.model}"
    if verdict and not start.only_variances_imprecise:
        ours += f"  ({verdict.replace('_', ' ')}, best case)"
    if audit.review is None:
        return [ours, *fallback]
    declared = f"Your model  {audit.protocol.model}"
    if model and not model.only_variances_imprecise:
        declared += f"  ({model.verdict.replace('_', ' ')}{', best case' if model.best_case else ''})"
    return [ours.replace("Start with", "We suggest"), declared, *fallback]


def _verdict(audit: Audit) -> str:
    if audit.model is None:
        return "–"
    return "imprecise" if audit.model.only_variances_imprecise else audit.model.verdict.replace("_", " ")


def summary(audit: Audit) -> str:
    """Return the design, the starting model and the main findings as plain text."""
    lines = [headline(audit)]
    if audit.reading.inferred or audit.reading.translated:
        lines += [f"  {note}" for note in audit.reading.notes]
    shown = audit.findings[:FINDINGS_SHOWN]
    if problems := [f for f in shown if f.severity == "problem"]:
        lines += ["", *map(_finding, problems)]
    lines += ["", *_models(audit)]
    if written := audit.protocol.familiar:
        lines.append(f"In R        {written}" + "".join(f", with the {title}" for title in written.others))
    lines += [f"Test        {effect_words(effect)}" for effect in audit.effects if effect.tested][:TESTS_SHOWN]
    for contrast in audit.contrasts:
        lines.append(f"Contrast    {contrast_words(contrast)}")
        if words := power_words(contrast, audit):
            lines.append(f"Power       {words}")
    if review := audit.review:
        lines.append(
            f"Review      {sentence(review.standing.replace('_', ' '))}. {review.consequence or review.conclusion}"
        )
        if review.ask_for:
            lines.append(f"{'Ask to add' if review.ask_to_add else 'Ask for':12}{review.ask_for}")
    lines += [
        f"A {sentence(audit.family) if audit.family == 'gaussian' else audit.family} outcome is assumed (--family).",
        "",
    ]
    lines += [_finding(f) for f in shown if f.severity != "problem"]
    if len(audit.findings) > FINDINGS_SHOWN:
        lines.append(f"… and {len(audit.findings) - FINDINGS_SHOWN} more in the report.")
    return "\n".join(lines if audit.findings else [*lines, "No findings."]).rstrip()


def matrix_text(model: str, times: list[float] | None, locations: list[list[float]] | None) -> str:
    """Return a model's matrix with its checks and, for an OU process, its transitions."""
    table = covariance_matrix(model, times=times, locations=locations)
    points, parsed = listed_points(times, locations)[0], parse_terms(model)
    terms = valued(parsed, points).dependence.terms
    single = terms[0].name if len(terms) == 1 else None
    in_time = single in ("ou", "ar1") and not terms[0].heterogeneous
    separation = points.pairs().distance if single == "spatial" else None
    if in_time:
        separation = points.pairs().apart("time")
    checks = check_matrix(table.to_numpy(), separation)
    lines = [
        table.to_string(float_format=lambda value: f"{value:#.4g}"),
        "",
        "Illustrative, not estimated; on the latent scale.",
        checks.words,
    ]
    if times and in_time:
        variance, decay = terms[0].values["variance"], terms[0].values["decay"]
        steps = transitions(times, variance=variance, decay=decay)
        lines += [
            f"Decay {decay_words(decay, 'time', 'time units')}.",
            "",
            f"{'gap':>8} {'coefficient':>12} {'innovation variance':>20}",
        ]
        lines += [f"{s.gap:8.4g} {s.coefficient:#12.4g} {s.innovation_variance:#20.4g}" for s in steps]
        if len({f"{s.gap:.9g}" for s in steps}) == 1:
            lines.append(f"The gaps are equal, so this is AR(1) with ρ = {steps[0].coefficient:#.4g}.")
    return "\n".join(lines)


def comparison_summary(comparison: Comparison) -> str:
    """Return the conclusion, any additions, and a small table."""
    rows = [["", *comparison.names]]
    rows += [[m.name, *(f"{v:,.0f}" if v else "–" for v in m.values)] for m in comparison.effort]
    rows.append(["covariance", *map(_verdict, comparison.designs)])
    rows += [[f"SE, {m.name}", *(number(v, 2) if v else "–" for v in m.values)] for m in comparison.precision]
    for i, first in enumerate(comparison.designs[0].contrasts):
        each = [audit.contrasts[i] for audit in comparison.designs]
        if first.effect:
            rows.append([f"power, {first.contrast}", *(power_percent(one.power) for one in each)])
        if first.solution:
            rows.append(
                [f"needed, {first.solution.size.name}", *(f"{one.needed:,}" if one.needed else "–" for one in each)]
            )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(cell.rjust(w) if i else cell.ljust(w) for i, (cell, w) in enumerate(zip(row, widths, strict=True)))
        for row in rows
    ]
    added = [f"  {proposal.what}" for proposal in comparison.proposals[:PROPOSALS_SHOWN]]
    if len(comparison.proposals) > PROPOSALS_SHOWN:
        added.append(f"  … and {len(comparison.proposals) - PROPOSALS_SHOWN} more.")
    return "\n".join([comparison.conclusion, *added, *comparison.shortfall, "", f"Under {comparison.model}:", *table])
