"""Say how to add random effects to a model, in the notation in which its authors wrote it."""

import re
from dataclasses import dataclass

from auditor.model.expressions import r_name
from auditor.notation.sas import is_sas
from auditor.notation.stata import is_stata


@dataclass(frozen=True)
class Added:
    """An intercept for the combinations of some columns or, with ``on``, a slope within them."""

    by: tuple[str, ...]
    on: str | None = None


def amended(written: str, additions: list[Added]) -> str:
    """Return a bare formula with the additions, or for a whole call or step, the words to put into it."""
    if is_stata(written):
        return " ".join(f"|| {'_'.join(one.by)}:" + (f" {one.on}, noconstant" if one.on else "") for one in additions)
    if is_sas(written):
        return " ".join(f"random {one.on or 'intercept'} / subject={'*'.join(one.by)};" for one in additions)
    if re.search(r"\b(lme|gls)\s*\(", written):
        levels = (f"{r_name('_'.join(one.by))} = ~ {r_name(one.on) if one.on else 1}" for one in additions)
        return f"random = list(…, {', '.join(levels)})"
    bars = " + ".join(_bar(one) for one in additions)
    return f"+ {bars}" if is_whole_call(written) else f"{written.strip()} + {bars}"


def is_whole_call(written: str) -> bool:
    """Say whether a text is more than a formula, so that `amended` gives only what to add."""
    return (
        is_stata(written) or is_sas(written) or bool(re.search(r"\b(g?lmer?|glmmTMB|gls|mmrm|g?lm|aov)\s*\(", written))
    )


def _bar(added: Added) -> str:
    effects = f"0 + {r_name(added.on)}" if added.on else "1"
    return f"({effects} | {':'.join(map(r_name, added.by))})"
