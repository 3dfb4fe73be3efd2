"""What the first screen says of the design, and which findings it shows."""

from auditor.analyzers.treatments import Allocation
from auditor.pipeline import Audit
from auditor.recommender.findings import Code, Finding
from auditor.wording import count, listed, quoted, sentence

_FINDINGS_SHOWN = 5
# As notes, these repeat what the screen says above them.
_SAID_ABOVE = (Code.STRATUM_ASSUMED, Code.MODEL_NOT_ESTIMABLE)


def headline(audit: Audit) -> str:
    """Return the design in a sentence or two, led by its usual name."""
    words = audit.summary
    if audit.plan:
        words = f"{sentence(audit.plan.units)}. {audit.plan.schedule}".strip()
    if not audit.layout:
        return words
    guessed = any(stratum.standing == "assumed" for stratum in audit.strata) or (
        audit.reading.inferred and "assigned" not in audit.provenance.settings
    )
    return f"{sentence(audit.layout)}{', probably' if guessed else ''}: {words[0].lower()}{words[1:]}"


def allocation_words(audit: Audit) -> str:
    """Return what is compared, and which units have each level."""
    if audit.plan:
        return audit.plan.allocation
    return " ".join(_allocation(one, audit) for one in audit.allocations)


def _allocation(one: Allocation, audit: Audit) -> str:
    name, labels = quoted(one.name), [quoted(label) for label in one.labels]
    if not one.unit:
        return f"{name} has {count(one.levels, 'level')}" + (f": {listed(labels, 12)}." if labels else ".")
    nouns = {audit.roles.subject: "subjects", audit.roles.site: "sites"}
    units = nouns.get(one.unit, f"levels of {quoted(one.unit)}")
    if not labels:
        return f"{name} has {count(one.levels, 'level')}, which belong to whole {units}."
    each = (f"{n:,} under {label}" for n, label in zip(one.units, labels, strict=True))
    return f"{name} belongs to whole {units}: {listed(each, 12)}."


def first_findings(audit: Audit) -> list[Finding]:
    """Return the gravest findings, less the notes that only repeat the rest of the screen."""
    new = [one for one in audit.findings if one.severity != "note" or one.code not in _SAID_ABOVE]
    return new[:_FINDINGS_SHOWN]
