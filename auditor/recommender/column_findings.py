"""Findings about columns that look like groupings, and that the audit was not told to use."""

import shlex
from collections.abc import Iterator

from auditor.arrays import determines, levels
from auditor.design import Unused
from auditor.model.covariance import Covariance
from auditor.recommender.findings import Code, Finding
from auditor.recommender.needs import Needs
from auditor.wording import agree, listed, quoted


def column_findings(needs: Needs, declared: Covariance | None) -> Iterator[Finding]:
    """Name every unused grouping, and say if a model without any grouping tests a treatment that is constant in one."""
    design = needs.measured.design
    if not design.unused:
        return
    n, names = len(design.unused), listed((quoted(one.factor.name) for one in design.unused), 30)
    message = f"{names} {agree(n, 'has', 'have')} labels that repeat as those of units do, but no role."
    treated = [
        (one, name)
        for one in design.unused
        for name, codes in needs.tested.columns.items()
        if name != needs.measured.study.roles.time
        and one.factor.size > levels(codes)
        and determines(one.factor.codes, codes)
    ]
    if treated:
        unit, name = treated[0]
        message += f" {quoted(name)} is constant within each {quoted(unit.factor.name)}."
    yield Finding(
        Code.UNUSED_GROUPING,
        "caution",
        "grouping",
        f"{message} If rows with one label are alike, standard errors may be too small.",
        f"Add {' '.join(map(_option, design.unused[:4]))}, or --fixed for a factor whose levels are of interest.",
        {one.factor.name: one.factor.size for one in design.unused},
    )
    if treated and treated[0][0].sure and declared and not declared.dependence.terms:
        unit, name = treated[0]
        yield Finding(
            Code.MODEL_OMITS_DEPENDENCE,
            "problem",
            "effects",
            f"The model has no grouping at all, though {quoted(name)} was evidently given to whole levels of "
            f"{quoted(unit.factor.name)}. Its replicates are those {unit.factor.size:,}, not the {design.rows:,} rows.",
            f"Add {_option(unit)}, and give it an intercept.",
        )


def _option(unused: Unused) -> str:
    name = unused.factor.name
    return f"--nested {shlex.quote(f'{name}:{unused.parent}')}" if unused.parent else f"--group {shlex.quote(name)}"
