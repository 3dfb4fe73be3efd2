"""Formulas and whole calls of R's fitting functions, each with its own package's meaning."""

from collections.abc import Iterator
from dataclasses import replace

from auditor.errors import ModelError
from auditor.model.expressions import Call, Column, Constant, Expression, as_factor, is_call, parts, r_text
from auditor.model.functions import FACTORS, check_functions
from auditor.model.mean import Mean
from auditor.notation import nlme
from auditor.notation.formulas import expand, right_side, take_summands
from auditor.notation.r_calls import (
    arguments_of,
    cannot_read,
    grouping_column,
    read_family,
    read_groupings,
)
from auditor.notation.r_syntax import parse_r
from auditor.notation.statement import By, RandomCoefficients, Statement, Structure, intercept_for

# Each function's arguments that can change the model, in its own order.
_FUNCTIONS = {
    "lm": ("formula", "data", "subset", "weights", "offset"),
    "aov": ("formula", "data", "subset", "weights"),
    "glm": ("formula", "family", "data", "weights", "subset", "offset"),
    "lmer": ("formula", "data", "REML", "subset", "weights", "offset"),
    "glmer": ("formula", "data", "family", "subset", "weights", "offset"),
    "glm.nb": ("formula", "data", "weights", "subset"),
    "glmer.nb": ("formula", "data", "subset", "weights", "offset"),
    "glmmTMB": ("formula", "data", "family", "ziformula", "dispformula", "weights", "offset", "subset"),
    "lme": ("fixed", "data", "random", "correlation", "weights", "subset"),
    "gls": ("model", "data", "correlation", "weights", "subset"),
    "mmrm": ("formula", "data", "weights"),
}
# Arguments that change how a model is fitted or shown, and not the model.
_HARMLESS = "REML reml method vcov control na.action nAGQ start verbose contrasts optimizer keep.data se"
# Each structure of a package, as our structure and whether each level has a variance of its own.
_GLMMTMB = {
    "ar1": ("ar1", False),
    "hetar1": ("ar1", True),
    "cs": ("compound_symmetry", True),
    "homcs": ("compound_symmetry", False),
    "toep": ("toeplitz", True),
    "homtoep": ("toeplitz", False),
}
_MMRM = {
    "us": ("unstructured", True),
    "ar1": ("ar1", False),
    "ar1h": ("ar1", True),
    "cs": ("compound_symmetry", False),
    "csh": ("compound_symmetry", True),
    "toep": ("toeplitz", False),
    "toeph": ("toeplitz", True),
}


def read_r(text: str) -> Statement:
    """Return the model in a formula, a sum of random terms, or a call to a fitting function."""
    expression = parse_r(text)
    if not isinstance(expression, Call) or not expression.function[0].isalpha() or _is_random(expression):
        return read_formula(expression, None)
    if expression.function not in _FUNCTIONS:
        raise ModelError(
            f"Cannot read a call to {expression.function}(). The functions known are {', '.join(_FUNCTIONS)}."
        )
    return _call(expression)


def _call(call: Call) -> Statement:
    names = _FUNCTIONS[call.function]
    given = arguments_of(call, names, [name for name in _HARMLESS.split() if name not in names])
    if not is_call(given.get(names[0]), "~"):
        raise ModelError(f"Write out the formula in the call to {call.function}().")
    statement = read_formula(given[names[0]], call.function.removesuffix(".nb"))
    statement = replace(statement, family=read_family(given["family"]) if "family" in given else "gaussian")
    if call.function.endswith(".nb") or ("family" in given and "nbinom2" in r_text(given["family"])):
        statement = replace(statement, family="count", negative_binomial=True)
    if "offset" in given:
        check_functions(given["offset"])
        statement = replace(statement, offsets=(*statement.offsets, given["offset"]))
    if "subset" in given or isinstance(given.get("data"), Call):
        note = "The call may fit only some rows. The audit uses all that the table and --where give."
        statement = replace(statement, notes=(*statement.notes, note))
    if call.function == "lme":
        if "random" not in given:
            raise ModelError(
                "lme() without random takes it from a grouped data set. Write it out, as in random = ~ 1 | id."
            )
        statement = replace(statement, random=tuple(nlme.read_random(given["random"])))
    if call.function in ("lme", "gls"):
        return nlme.with_errors(statement, given.get("correlation"), given.get("weights"))
    if "weights" in given:
        statement = _with_trials(statement, given["weights"])
    if "ziformula" in given and right_side(given["ziformula"]) != Constant(0.0):
        raise cannot_read(given["ziformula"], "zero inflation cannot be assessed.")
    return _with_dispersion(statement, given["dispformula"]) if "dispformula" in given else statement


def _with_trials(statement: Statement, weights: Expression) -> Statement:
    if statement.family != "binary" or statement.size or statement.response is None:
        raise cannot_read(weights, "weights are read only as the trials behind a binomial proportion.")
    check_functions(weights)
    match statement.response:
        case Call("/", (successes, total)) if total == weights:
            return replace(statement, response=successes, size=weights)
    return replace(statement, response=Call("*", (Call("(", (statement.response,)), weights)), size=weights)


def _with_dispersion(statement: Statement, formula: Expression) -> Statement:
    mean = expand(right_side(formula))
    if not mean.terms:
        return replace(statement, residual=mean.intercept)
    if statement.family != "gaussian" or len(mean.variables) > 1:
        raise cannot_read(formula, "dispformula is read only for one factor of a Gaussian outcome.")
    name = grouping_column(mean.variables[0])
    note = f"In dispformula, {name} is taken as a factor."
    return replace(statement, residual_by=name, notes=(*statement.notes, note))


def _bar(expression: Expression) -> Call | None:
    """Return the bar in ``(x | g)`` or ``ar1(x | g)``."""
    if not isinstance(expression, Call) or not (expression.function == "(" or expression.function[0].isalpha()):
        return None
    last = expression.arguments[-1] if expression.arguments and expression.function not in ("I", "ifelse") else None
    return last if isinstance(last, Call) and last.function in ("|", "||") else None


def _is_random(expression: Expression) -> bool:
    return _bar(expression) is not None or nlme.is_error_structure(expression) or is_call(expression, "Error")


def read_formula(expression: Expression, function: str | None) -> Statement:
    """Read a formula as one function would, or with none, as whichever package has its terms."""
    sides = expression.arguments if isinstance(expression, Call) and expression.function == "~" else ()
    rest, random = take_summands(sides[-1] if sides else expression, _is_random)
    rest, offsets = take_summands(rest, lambda one: is_call(one, "offset")) if rest else (None, [])
    if not sides and rest:
        rest = take_summands(rest, lambda one: one in (Constant(1.0), Column("residual")))[0]
    mean = expand(rest)
    if not sides and rest:
        raise cannot_read(rest, "fixed effects are read only after a ~, as in y ~ arm + (1 | id).")
    statement = Statement(mean if sides else None, offsets=tuple(map(_offset, offsets)))
    if len(sides) == 2:
        statement = _with_response(statement, sides[0])

    errors = [one for one in random if nlme.is_error_structure(one)]
    for one in random:
        assert isinstance(one, Call)
        _check_belongs(one, function)
        if one not in errors:
            statement = _with_random(statement, one, function)
    if function == "mmrm" and len(random) != 1:
        raise ModelError("An mmrm formula has exactly one covariance term, such as us(visit | id).")
    correlations = [one for one in errors if isinstance(one, Call) and one.function.startswith("cor")]
    weights = [one for one in errors if one not in correlations]
    if len(correlations) > 1 or len(weights) > 1:
        raise cannot_read(errors[-1], "nlme takes one correlation and one variance function.")
    return nlme.with_errors(statement, next(iter(correlations), None), next(iter(weights), None))


def _check_belongs(term: Call, function: str | None) -> None:
    if function is None:
        return
    if term.function == "Error":
        allowed = function == "aov"
    elif term.function == "(":
        allowed = function in ("lmer", "glmer", "glmmTMB")
    else:
        allowed = function in ("lmer", "glmer", "glmmTMB", "mmrm") and not nlme.is_error_structure(term)
    if not allowed:
        raise cannot_read(term, f"{function}() takes no such term in its formula.")


def _offset(call: Expression) -> Expression:
    if not isinstance(call, Call) or len(call.arguments) != 1:
        raise cannot_read(call, "an offset has one argument.")
    check_functions(call.arguments[0])
    return call.arguments[0]


def _with_response(statement: Statement, response: Expression) -> Statement:
    match response:
        case Call("cbind", (successes, Call("-", (total, again))), ()) if again == successes:
            statement = replace(statement, response=successes, size=total, family="binary")
        case Call("cbind", (successes, failures), ()):
            size = Call("+", (successes, Call("(", (failures,))))
            statement = replace(statement, response=successes, size=size, family="binary")
        case Call(function, (inner,), ()) if function in FACTORS:
            statement = replace(statement, response=inner)
        case _:
            statement = replace(statement, response=response)
    for expression in filter(None, (statement.response, statement.size)):
        check_functions(expression)
    return statement


def _with_random(statement: Statement, term: Call, function: str | None) -> Statement:
    if term.function == "Error":
        strata = expand(term.arguments[0] if len(term.arguments) == 1 else term).terms
        added = [
            RandomCoefficients(Mean(), tuple(map(grouping_column, one)), unless_single_rows=True) for one in strata
        ]
        return replace(statement, random=(*statement.random, *added))
    bar = _bar(term)
    assert bar is not None
    if term.keywords:
        raise cannot_read(term, f"its argument {term.keywords[0][0]} is not known.")
    left = bar.arguments[0]
    # mmrm writes the bare visit before the bar, where glmmTMB writes "visit + 0".
    bare = not any(is_call(part, "+", "-") or isinstance(part, Constant) for part in parts(left))
    if function == "mmrm" or (function is None and bare and term.function in (*_MMRM, "sp_exp", "ad", "adh")):
        return _with_mmrm(statement, term, bar)
    if len(term.arguments) > 1:
        raise cannot_read(term, "it takes one formula.")
    added_terms = [part for by in read_groupings(bar.arguments[1]) for part in _bar_term(term, bar, by, function)]
    statement = replace(statement, random=(*statement.random, *added_terms))
    if term.function == "mat":
        note = "The Matérn smoothness is held at 1.5, where glmmTMB would estimate it."
        statement = replace(statement, notes=(*statement.notes, note))
    by_visit = any(isinstance(one, Structure) and one.name != "ar1" and _by_level(one) for one in added_terms)
    if function is None and by_visit:
        note = f"{r_text(term)} is read as the whole covariance between visits, with no residual beside it."
        statement = replace(statement, residual=False, notes=(*statement.notes, note))
    return statement


def _by_level(structure: Structure) -> bool:
    return structure.name in ("unstructured", "toeplitz", "compound_symmetry")


def _bar_term(term: Call, bar: Call, by: By, function: str | None) -> Iterator[RandomCoefficients | Structure]:
    """Read a random term of lme4 or glmmTMB."""
    kind = term.function
    if kind in ("ou", "exp", "mat"):
        yield _distance_term(term, bar.arguments[0], by)
        return
    formula = expand(bar.arguments[0])
    over_levels = not formula.intercept and len(formula.variables) == 1
    if kind == "us" and over_levels and function is None:
        yield Structure("unstructured", formula.variables, by, heterogeneous=True)
    elif kind == "diag" or (bar.function == "||" and function == "glmmTMB"):
        yield RandomCoefficients(formula, by, "none")
    elif kind in ("(", "us"):
        yield RandomCoefficients(formula, by, "within_terms" if bar.function == "||" else "free")
    elif kind not in (*_GLMMTMB, "homdiag"):
        known = ", ".join(["us", "diag", "homdiag", *_GLMMTMB, "ou", "exp", "mat"])
        raise cannot_read(term, f"the structures known are {known}.")
    elif not over_levels and (function or len(formula.variables) != 1):
        raise cannot_read(term, f"it needs one factor and no intercept, as in {kind}(visit + 0 | id).")
    elif kind == "homdiag":
        yield intercept_for((*by, grouping_column(formula.variables[0])))
    else:
        name, heterogeneous = _GLMMTMB[kind]
        yield Structure(name, (_levels(formula.variables[0]),), by, heterogeneous)


def _levels(variable: Expression) -> Expression:
    return variable if is_call(variable, *FACTORS) else as_factor(variable)


def _distance_term(term: Call, left: Expression, by: By) -> Structure:
    rest = take_summands(left, lambda one: one == Constant(0.0))[0]
    match rest:
        case Call("-", (inner, Constant(1.0))) | Call("+", (Call("-", (Constant(1.0),)), inner)):
            rest = inner
    if isinstance(rest, Call) and rest.function in ("numFactor", *FACTORS):
        on = rest.arguments
    elif isinstance(rest, Column):
        on = (rest,)
    else:
        raise cannot_read(term, f"it needs coordinates, as in {term.function}(numFactor(x) + 0 | id).")
    for variable in on:
        check_functions(variable)
    if term.function == "ou" and len(on) == 1:
        return Structure("ou", on, by)
    values = {"smoothness": 1.5} if term.function == "mat" else {}
    return Structure("spatial", on, by, values=values, from_num_factor=True)


def _with_mmrm(statement: Statement, term: Call, bar: Call) -> Statement:
    groupings = read_groupings(bar.arguments[1])
    if len(groupings) > 1:
        raise cannot_read(term, "in mmrm this is a separate matrix for each group, which cannot be assessed.")
    on = (*term.arguments[:-1], bar.arguments[0])
    notes, factors = statement.notes, statement.factors
    if term.function == "sp_exp":
        for variable in on:
            check_functions(variable)
        structure = Structure("ou" if len(on) == 1 else "spatial", on, groupings[0])
    elif term.function in _MMRM and len(on) == 1:
        name, heterogeneous = _MMRM[term.function]
        visit = grouping_column(on[0])
        structure = Structure(name, (as_factor(Column(visit)),), groupings[0], heterogeneous)
        # mmrm stops unless the visit is a factor, so it was one in the rest of the formula too.
        factors |= {visit} if isinstance(on[0], Column) else set()
        notes += (f"{r_text(term)} has mmrm's meaning: {visit} is a factor, and there is no separate residual.",)
    else:
        raise cannot_read(term, f"mmrm's structures that are known are {', '.join(_MMRM)} and sp_exp.")
    return replace(statement, random=(*statement.random, structure), residual=False, factors=factors, notes=notes)
