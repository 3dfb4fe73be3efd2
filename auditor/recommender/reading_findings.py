"""Findings about the rows and labels as they were read."""

from collections.abc import Iterator

from auditor.analyzers.features import Measurements
from auditor.design import Remark
from auditor.recommender.findings import Code, Finding, Severity
from auditor.recommender.thresholds import MANY_EXCLUDED
from auditor.wording import agree, count, listed, percent, quoted


def reading_findings(measured: Measurements) -> Iterator[Finding]:
    """Report excluded rows, and whatever else the loader remarked on."""
    reading = measured.design.reading
    if lost := [e for e in reading.exclusions if not e.chosen]:
        total = sum(e.count for e in lost)
        among = reading.rows - sum(e.count for e in reading.exclusions if e.chosen)
        why = lost[0].reason if len(lost) == 1 else listed(f"{e.reason} ({e.count:,})" for e in lost)
        yield Finding(
            Code.ROWS_EXCLUDED,
            "caution" if total >= MANY_EXCLUDED * among else "note",
            "reading",
            f"{total:,} of {count(among, 'row')} ({percent(total / among)}) {agree(total, 'is', 'are')} left "
            f"out: {why}.",
            "Every figure here describes the remaining rows. Check that a fit would lose the same ones.",
            {"excluded": total, "rows": among},
            tuple(sorted({row for e in lost for row in e.rows})[:8]),
        )
    for remark in reading.remarks:
        yield _remarked(remark)


def _remarked(remark: Remark) -> Finding:
    column, n = quoted(remark.column), remark.count
    named = (
        f" ({listed(map(quoted, remark.labels))}{', among others' if n > len(remark.labels) else ''})"
        if remark.labels
        else ""
    )
    severity: Severity = "caution"
    match remark.topic:
        case "study-day":
            code, severity = Code.STUDY_DAY_WITHOUT_ZERO, "note"
            message = (
                f"{column} is a CDISC study day, which steps from −1 to 1. It is read as days elapsed since day 1."
            )
            advice = "Convert it the same way before fitting, or gaps across baseline are one day too long."
        case "missing-code":
            code = Code.MISSING_CODE
            message = (
                f"{column} holds {quoted(remark.labels[0])} in {count(n, 'row')}. It is read as a real value, but "
                "often means missing."
            )
            advice = f"If it does here, declare it with --missing={remark.labels[0]}."
        case "degrees":
            code = Code.DEGREES_AS_PLANE
            message = (
                f"{column} is named like degrees but declared as a plane coordinate. "
                "If it holds degrees, east–west distances are too long."
            )
            advice = "For degrees, use --lon and --lat."
        case "case":
            code = Code.LABELS_DIFFER_BY_CASE
            message = (
                f"{count(n, 'label')} in {column} differ from another only by case{named}. They are counted apart."
            )
            advice = "If they are the same, make their spelling agree."
        case "unmatched-sites":
            code = Code.UNMATCHED_SITES
            message = f"The site register lacks {count(n, 'site')}{named}, whose rows are left out."
            advice = f"Add {agree(n, 'it', 'them')} to the register, or correct the labels."
        case "unmatched-areas":
            code, severity = Code.UNMATCHED_SITES, "note"
            message = f"{count(n, 'area')} in the adjacency file {agree(n, 'has', 'have')} no data{named}."
            advice = "Check that none is a misspelt label. Borders are counted only between areas that have data."
    return Finding(code, severity, "reading", message, advice, {"count": n}, remark.rows)
