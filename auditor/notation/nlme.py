"""nlme's ``random``, ``correlation`` and ``weights``, with the meanings of Pinheiro and Bates (2000)."""

from collections.abc import Iterator
from dataclasses import replace

from auditor.model.expressions import INPUT_ROW, Call, Column, Constant, Expression, as_factor, is_call
from auditor.notation.formulas import expand, right_side
from auditor.notation.r_calls import arguments_of, cannot_read, grouping_column, read_groupings
from auditor.notation.statement import By, RandomCoefficients, Statement, Structure, intercept_for

_FREE_MATRICES = ("pdSymm", "pdLogChol", "pdNatural")
# Each correlation class, with its arguments in order and our name for it.
_CORRELATIONS = {
    "corAR1": (("value", "form", "fixed"), "ar1"),
    "corARMA": (("value", "form", "p", "q", "fixed"), "ar1"),
    "corCAR1": (("value", "form", "fixed"), "ou"),
    "corExp": (("value", "form", "nugget", "metric", "fixed"), "ou"),
    "corSymm": (("value", "form", "fixed"), "unstructured"),
    "corCompSymm": (("value", "form", "fixed"), "compound_symmetry"),
}


def is_error_structure(expression: Expression) -> bool:
    """Say whether an expression is one of nlme's correlation or variance classes."""
    return (
        isinstance(expression, Call)
        and expression.function[:3] in ("cor", "var")
        and expression.function[3:4].isupper()
    )


def read_random(random: Expression) -> list[RandomCoefficients | Structure]:
    """Return the random effects. The levels of a list are nested, each in the one before."""
    if isinstance(random, Call) and random.function == "list":
        if random.arguments and random.keywords:
            raise cannot_read(random, "name every level, or none.")
        levels: list[tuple[By, Expression]] = [((name,), value) for name, value in random.keywords]
        levels += [level for one in random.arguments for level in _levels_of(one)]
    else:
        levels = _levels_of(random)
    parts: list[RandomCoefficients | Structure] = []
    by: By = ()
    for columns, matrix in levels:
        by = tuple(dict.fromkeys((*by, *columns)))
        parts += _matrix(matrix, by)
    return parts


def _levels_of(formula: Expression) -> list[tuple[By, Expression]]:
    match formula:
        case Call("~", (Call("|", (left, groups)),)):
            return [(by, Call("~", (left,))) for by in read_groupings(groups)]
    raise cannot_read(formula, "a random effect needs its grouping, as in ~ 1 | id.")


def _matrix(matrix: Expression, by: By) -> Iterator[RandomCoefficients | Structure]:
    if is_call(matrix, "~"):
        yield RandomCoefficients(expand(right_side(matrix)), by)
        return
    if not (isinstance(matrix, Call) and matrix.function.startswith("pd")):
        raise cannot_read(matrix, "it should be a formula, or one of nlme's pd classes.")
    given = arguments_of(matrix, ["value", "form"])
    inside = given.get("form") or given.get("value") or matrix
    if matrix.function == "pdBlocked" and isinstance(inside, Call) and inside.function == "list":
        for block in (*inside.arguments, *(value for _, value in inside.keywords)):
            yield from _matrix(block, by)
        return
    formula = expand(right_side(inside))
    one_factor = not formula.intercept and len(formula.variables) == 1
    if matrix.function in _FREE_MATRICES or not formula.terms:
        yield RandomCoefficients(formula, by)
    elif matrix.function == "pdDiag":
        yield RandomCoefficients(formula, by, "none")
    elif matrix.function == "pdIdent" and one_factor:
        yield intercept_for((*by, grouping_column(formula.variables[0])))
    elif matrix.function == "pdCompSymm" and one_factor:
        yield Structure("compound_symmetry", formula.variables, by)
    else:
        raise cannot_read(matrix, "pdIdent and pdCompSymm are read only for the levels of one factor, as in ~ f - 1.")


def with_errors(statement: Statement, correlation: Expression | None, weights: Expression | None) -> Statement:
    """Return a model with nlme's structure of its errors. A correlation takes the place of independent errors."""
    varies_by = None if weights is None else _variance_factor(weights)
    if correlation is None:
        return replace(statement, residual_by=varies_by)
    innermost = statement.random[-1].by if statement.random else ()
    structure, nugget = _correlation(correlation, innermost)
    if varies_by and nugget:
        raise cannot_read(correlation, "a nugget cannot be assessed together with varIdent.")
    notes = statement.notes
    if structure.on == (INPUT_ROW,) and structure.name != "compound_symmetry":
        notes += ("With no column before its bar, nlme's correlation follows the order of the rows.",)
    structure = replace(structure, variance_by=Column(varies_by) if varies_by else None)
    return replace(statement, random=(*statement.random, structure), residual=nugget, notes=notes)


def _variance_factor(weights: Expression) -> str:
    if isinstance(weights, Call) and weights.function == "varIdent":
        given = arguments_of(weights, ["value", "form"])
        match given.get("form") or given.get("value"):
            case Call("~", (Call("|", (_, factor)),)):
                return grouping_column(factor)
    raise cannot_read(weights, "the only variance function known is varIdent(form = ~ 1 | factor).")


def _correlation(call: Expression, innermost: By) -> tuple[Structure, bool]:
    if not (isinstance(call, Call) and call.function in _CORRELATIONS):
        raise cannot_read(call, f"the correlations known are {', '.join(_CORRELATIONS)}.")
    names, name = _CORRELATIONS[call.function]
    given = arguments_of(call, names)
    if given.get("fixed", Constant(False)) != Constant(False):
        raise cannot_read(call, "a correlation that is held fixed cannot be assessed.")
    if given.get("metric", Constant("euclidean")) != Constant("euclidean"):
        raise cannot_read(call, "only Euclidean distances are known.")
    if call.function == "corARMA" and (given.get("p"), given.get("q", Constant(0.0))) != (Constant(1.0), Constant(0.0)):
        raise cannot_read(call, "the only ARMA process known has p = 1 and q = 0.")
    form = given.get("form") or (given["value"] if is_call(given.get("value"), "~") else None)
    covariates, by = (Constant(1.0) if form is None else right_side(form)), innermost
    if isinstance(covariates, Call) and covariates.function == "|":
        by = read_groupings(covariates.arguments[1])[-1]
        covariates = covariates.arguments[0]
    on = expand(covariates).variables
    if len(on) > 1 and call.function != "corExp":
        raise cannot_read(call, "it takes one column.")
    if not on or name == "compound_symmetry":
        structure = Structure("ar1" if name == "ou" else name, (INPUT_ROW,), by)
    elif name == "unstructured":
        structure = Structure(name, (as_factor(on[0]),), by)
    else:
        structure = Structure("spatial" if len(on) > 1 else name, on, by, whole_steps=name == "ar1")
    return structure, given.get("nugget") == Constant(True)
