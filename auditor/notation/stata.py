"""Stata's ``mixed``, ``melogit`` and ``mepoisson``, with the meanings of its Multilevel Mixed-Effects manual."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Call, Column, as_factor
from auditor.model.family import Family
from auditor.notation.formulas import in_r_order
from auditor.notation.limits import parse_tree
from auditor.notation.products import Effects, as_terms, factorial, times
from auditor.notation.r_calls import FAMILIES_KNOWN
from auditor.notation.statement import By, RandomCoefficients, Statement, Structure, intercept_for

_GRAMMAR = r"""
start: NAME NAME equation level*
level: "||" NAME ":" equation
equation: effects options
effects: effect*
effect: operand | effect CROSS operand
operand: [PREFIX] (NAME | "(" effects ")")
options: ("," option*)*
option: NAME [BRACKETS]
CROSS: "##" | "#"
PREFIX.2: /(c|i|i?b[0-9]+|i?bn|i?b\((first|last|freq|#[0-9]+)\)|[Rr])\./
NAME: /[^\W\d]\w*/
BRACKETS: /\(([^()]|\([^()]*\))*\)/
%ignore /\s+/
"""
_COMMANDS: dict[str, Family] = {
    **dict.fromkeys(("mixed", "xtmixed"), "gaussian"),
    **dict.fromkeys(("melogit", "xtmelogit", "meqrlogit"), "binary"),
    **dict.fromkeys(("mepoisson", "xtmepoisson", "meqrpoisson", "menbreg"), "count"),
}
_OTHER_COMMANDS = "meglm|meprobit|mecloglog|meologit|meoprobit|mestreg|metobit|meintreg|menl"
# Options that change what is printed or how it is computed, and not the model.
_PRINTING = (
    "reml mle ml variance stddeviations level nolog log noheader nogroup nofetable noretable notable nolrtest dfmethod "
    "dftable or irr eform intmethod intpoints iterate difficult technique emiterate emonly matlog matsqrt baselevels "
    "cformat pformat sformat collinear nostderr estmetric"
)
_START = r"\s*(?:\.\s+)?(?:(?:xi|qui|quietly|eststo(?:\s+\w+)?)\s*:?\s+)*"


def is_stata(text: str) -> bool:
    """Say whether a text starts with one of Stata's commands for mixed models."""
    return bool(re.match(rf"{_START}({'|'.join(_COMMANDS)}|{_OTHER_COMMANDS})\s+[^\W\d]", text))


def _abbreviates(word: str, name: str, least: int) -> bool:
    return len(word) >= least and name.startswith(word)


def read_stata(text: str) -> Statement:
    """Return the model of one command. Each level after ``||`` is nested in those before it."""
    plain = re.sub(r"//[^\n]*|\n>|/\*.*?\*/", " ", re.sub(rf"^{_START}", "", text), flags=re.DOTALL)
    if rows := re.search(r"\s(if|in)\s[^|,]*", plain):
        raise ModelError(f'Cannot read "{rows[0].strip()[:80]}". Leave it out, and choose rows with --where.')
    command, response, fixed, *levels = parse_tree(_GRAMMAR, plain, "Stata").children
    if command not in _COMMANDS:
        raise ModelError(f"Cannot assess {command}. {FAMILIES_KNOWN} Use mixed, melogit, mepoisson or menbreg.")
    options = _options(fixed)
    mean = in_r_order(as_terms(_effects(fixed.children[0])), intercept=_take(options, "noconstant", 6) is None)
    random: list[RandomCoefficients | Structure] = []
    by: By = ()
    for level in levels:
        name, equation = level.children
        by = by if name == "_all" else tuple(dict.fromkeys((*by, str(name))))
        own = _options(equation)
        random += _random(equation.children[0], by, own)
        options |= own
    statement = Statement(
        mean,
        tuple(random),
        response=Column(str(response)),
        family=_COMMANDS[command],
        negative_binomial=command == "menbreg",
        bare_columns_are_numbers=True,
    )
    return _with_options(statement, options, by)


def _options(equation: Any) -> dict[str, str]:
    return {str(one.children[0]): (one.children[1] or "()")[1:-1].strip() for one in equation.children[1].children}


def _take(options: dict[str, str], name: str, least: int) -> str | None:
    """Remove an option, which may be cut down to ``least`` letters, and return what is in its brackets."""
    key = next((key for key in options if _abbreviates(key, name, least)), None)
    return None if key is None else options.pop(key)


def _effects(node: Any, default: str = "c") -> Effects:
    return [one for effect in node.children for one in _effect(effect, default)]


def _effect(node: Any, default: str) -> Effects:
    if len(node.children) == 1:
        return _operand(node.children[0], default)
    # Inside an interaction, a variable without a prefix is a factor.
    left, cross, right = node.children
    return (factorial if cross == "##" else times)(_effect(left, "i"), _operand(right, "i"))


def _operand(node: Any, default: str) -> Effects:
    prefix, inner = node.children
    kind = prefix[0] if prefix else default
    if kind in "Rr":
        raise ModelError(f'Cannot read "{prefix}{inner}": R. stands by itself in a random equation.')
    if not isinstance(inner, str):
        return _effects(inner, kind)
    return [(Column(str(inner)) if kind == "c" else as_factor(Column(str(inner))),)]


def _random(effects: Any, by: By, options: dict[str, str]) -> Iterator[RandomCoefficients | Structure]:
    covariance = _take(options, "covariance", 3)
    intercept = _take(options, "noconstant", 6) is None
    structure = next(
        (
            name
            for name in ("unstructured", "independent", "identity", "exchangeable")
            if _abbreviates(covariance or "", name, 2)
        ),
        None,
    )
    if covariance and structure is None:
        raise ModelError(f'Cannot read "covariance({covariance[:60]})".')
    first = effects.children[0].children if len(effects.children) == 1 else []
    if len(first) == 1 and first[0].children[0] in ("R.", "r.") and isinstance(first[0].children[1], str):
        factor = str(first[0].children[1])
        if structure == "exchangeable":
            yield Structure("compound_symmetry", (as_factor(Column(factor)),), by)
        elif structure in (None, "identity"):
            yield intercept_for((*by, factor))
        else:
            raise ModelError(f"Cannot read R.{factor} with covariance({covariance}).")
        return
    formula = in_r_order(as_terms(_effects(effects)), intercept=intercept)
    numbers = all(isinstance(one, Column) or getattr(one, "function", "") == "I" for one in formula.variables)
    single = len(formula.terms) + intercept <= 1 and numbers
    if structure in ("identity", "exchangeable") and not single:
        raise ModelError(f"Cannot assess covariance({covariance}), which gives different coefficients one variance.")
    if not (intercept or numbers):
        raise ModelError("Cannot read a factor in a random equation with noconstant. Use R. or a constant.")
    yield RandomCoefficients(formula, by, "free" if structure == "unstructured" else "none")


def _with_options(statement: Statement, options: dict[str, str], innermost: By) -> Statement:
    if (residuals := _take(options, "residuals", 3)) is not None:
        statement = _with_residuals(statement, residuals, innermost)
    if trials := _take(options, "binomial", 3):
        statement = replace(statement, size=Column(trials))
    if exposure := _take(options, "exposure", 3):
        statement = replace(statement, offsets=(Call("log", (Column(exposure),)),))
    if offset := _take(options, "offset", 3):
        statement = replace(statement, offsets=(*statement.offsets, Column(offset)))
    if _take(options, "vce", 3) not in (None, "oim") or _take(options, "robust", 1) is not None:
        note = "Robust standard errors are not assessed; those here come from the model."
        statement = replace(statement, notes=(*statement.notes, note))
    for option in options:
        if not any(_abbreviates(option, name, min(len(name), 3)) for name in _PRINTING.split()):
            raise ModelError(f'Cannot read the option "{option}", which may change the model.')
    return statement


def _with_residuals(statement: Statement, text: str, by: By) -> Statement:
    written, _, rest = text.partition(",")
    kind, order = re.fullmatch(r"\s*([a-z]*)\s*(.*?)\s*", written, re.DOTALL).groups()  # type: ignore[union-attr]
    own = dict(re.findall(r"(\w+)\(\s*(\w+)\s*\)", rest))
    refusal = ModelError(
        f'Cannot read "residuals({text[:80]})". Those known are independent, with or without by(), and exchangeable, '
        "ar 1, unstructured, toeplitz and exponential, without by()."
    )
    if re.sub(r"\b(t|by)\(\s*\w+\s*\)", "", rest).strip() or statement.family != "gaussian":
        raise refusal
    if _abbreviates(kind or "independent", "independent", 3) and not order:
        return replace(statement, residual_by=own.get("by"))
    time = Column(own["t"]) if "t" in own else None
    if "by" in own or order not in ("", "1" if kind == "ar" else ""):
        raise refusal
    if _abbreviates(kind, "exchangeable", 2):
        structure = Structure("compound_symmetry", (INPUT_ROW,), by)
    elif time and kind == "ar":
        structure = Structure("ar1", (time,), by, whole_steps=True)
    elif time and _abbreviates(kind, "exponential", 3):
        structure = Structure("ou", (time,), by)
    elif time and _abbreviates(kind, "unstructured", 2):
        structure = Structure("unstructured", (as_factor(time),), by, heterogeneous=True)
    elif time and _abbreviates(kind, "toeplitz", 2):
        # Stata counts lags by the values of t(), which are the levels only if no step is missing.
        structure = Structure("toeplitz", (as_factor(time),), by, whole_steps=True)
    else:
        raise refusal
    return replace(statement, random=(*statement.random, structure), residual=False)
