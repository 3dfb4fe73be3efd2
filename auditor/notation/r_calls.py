"""Match the arguments of an R call to its function's own, and read those that all fitting functions share."""

from collections.abc import Collection, Sequence

from auditor.errors import ModelError
from auditor.model.expressions import Call, Column, Constant, Expression, r_text
from auditor.model.family import Family
from auditor.model.functions import FACTORS
from auditor.notation.formulas import expand
from auditor.notation.statement import By

_FAMILIES: dict[str, tuple[Family, str]] = {
    "gaussian": ("gaussian", "identity"),
    "binomial": ("binary", "logit"),
    "poisson": ("count", "log"),
    "nbinom2": ("count", "log"),
}
FAMILIES_KNOWN = (
    "The families are Gaussian, binomial with a logit link, and Poisson or negative binomial with a log link."
)


def cannot_read(expression: Expression, reason: str) -> ModelError:
    """Return the refusal of one part of a text."""
    return ModelError(f'Cannot read "{r_text(expression)[:120]}": {reason}')


def arguments_of(call: Call, names: Sequence[str], ignored: Collection[str] = ()) -> dict[str, Expression]:
    """Return a call's arguments by name. ``names`` are in the function's order; NULL counts as not given."""
    found: dict[str, Expression] = {}
    for key, value in call.keywords:
        # R lets a name be cut short, as long as only one fits.
        fitting = [name for name in (*names, *ignored) if name == key]
        fitting = fitting or [name for name in (*names, *ignored) if name.startswith(key)]
        if len(fitting) != 1 or fitting[0] in found:
            raise ModelError(f'Cannot read the argument "{key}" of {call.function}(), which may change the model.')
        found[fitting[0]] = value
    free = [name for name in names if name not in found]
    if len(call.arguments) > len(free):
        raise cannot_read(call.arguments[len(free)], f"name this argument of {call.function}().")
    found |= zip(free, call.arguments, strict=False)
    return {key: value for key, value in found.items() if key not in ignored and value != Column("NULL")}


def read_family(expression: Expression) -> Family:
    """Return the family that ``binomial``, ``"poisson"`` or ``binomial(link = "logit")`` names."""
    link = None
    if isinstance(expression, Call) and expression.function in _FAMILIES:
        name, link = expression.function, arguments_of(expression, ["link"]).get("link")
    else:
        name = _word(expression)
    if name not in _FAMILIES or (link is not None and _word(link) != _FAMILIES[name][1]):
        raise ModelError(f"Cannot assess the family {r_text(expression)[:80]}. {FAMILIES_KNOWN}")
    return _FAMILIES[name][0]


def _word(expression: Expression) -> str:
    if isinstance(expression, Constant):
        return str(expression.value)
    return expression.name if isinstance(expression, Column) else expression.function


def read_groupings(expression: Expression) -> list[By]:
    """Return the groupings after a bar, outermost first: ``a/b`` is ``a``, then ``a:b``."""
    match expression:
        case Call("+" | "-" | "*" | "^"):
            raise cannot_read(expression, "after a bar, join columns with : or /.")
        case Call("interaction", arguments, _) if arguments:
            return [tuple(map(grouping_column, arguments))]
    return [tuple(map(grouping_column, term)) for term in expand(expression).terms]


def grouping_column(expression: Expression) -> str:
    """Return the column in ``id`` or ``factor(id)``."""
    match expression:
        case Column(name, None):
            return name
        case Call(function, (inner,), ()) if function in FACTORS:
            return grouping_column(inner)
    raise cannot_read(expression, "a grouping must be a column.")
