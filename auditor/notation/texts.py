"""Tell the notations apart, and read a model text in whichever it is written."""

import re
from dataclasses import replace
from functools import lru_cache

from auditor.errors import ModelError
from auditor.model.expressions import Call, is_call
from auditor.notation.r_models import read_formula, read_r
from auditor.notation.r_syntax import parse_r
from auditor.notation.sas import is_sas, read_sas
from auditor.notation.stata import is_stata, read_stata
from auditor.notation.statement import Statement
from auditor.notation.terms import parse_terms

_ESTIMATION = r"""(?i)\b(reml\s*=\s*f|method\s*=\s*["']?(ml|quad|rspl|mspl)\b|nAGQ|ddfm|dfmethod|mle\b)"""
_OWN_METHODS = "The text’s choice of estimation and degrees of freedom is not read; the script uses its own."


@lru_cache(maxsize=16)
def read_statement(model: str | None, mean: str | None) -> Statement:
    """Return what a model text and a formula for the mean say together."""
    statement = Statement() if model is None else _read_model(model)
    if model and statement.terms is None and re.search(_ESTIMATION, model):
        statement = replace(statement, notes=(*statement.notes, _OWN_METHODS))
    if mean is None:
        return statement
    if statement.mean is not None:
        raise ModelError("--model has a formula of its own, and so has --mean. Keep one.")
    fixed = _read_mean(mean)
    family = statement.family or fixed.family
    return replace(
        statement, mean=fixed.mean, response=fixed.response, size=fixed.size, offsets=fixed.offsets, family=family
    )


def _read_model(text: str) -> Statement:
    if is_stata(text):
        return read_stata(text)
    unquoted = re.sub(r'"(?:[^"\\]|\\.)*"|\'[^\']*\'|`[^`]*`', "", text)
    if is_sas(unquoted):
        return read_sas(text)
    if re.search(r"[|~∼˜∣]|<-|\b(cor[A-Z]\w*|g?lmer?|glmmTMB|gls|mmrm|g?lm|aov)\s*\(", unquoted):
        return read_r(text)
    return Statement(terms=parse_terms(text))


def _read_mean(text: str) -> Statement:
    """Return the fixed effects in a formula, which needs no ``~``."""
    expression = parse_r(text)
    statement = read_formula(expression if is_call(expression, "~") else Call("~", (expression,)), None)
    if statement.random or statement.residual_by:
        raise ModelError("--mean takes the fixed effects alone. Give a formula with random terms as --model.")
    return statement
