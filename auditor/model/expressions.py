"""The expressions of a formula, such as ``log(dose)``, as plain trees. No text is ever evaluated."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

R_RESERVED = (
    "if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA NA_integer_ NA_real_ NA_character_ "
    "NA_complex_"
)
_WITHOUT_SPACES = ("^", "/", ":", "$", "%%", "%/%")


@dataclass(frozen=True)
class Column:
    """A column of the table, as it stands or as the audit reads it.

    Attributes
    ----------
    reading
        ``time`` is the time column as a number, aligned if it holds subjects' dates. ``visit`` is the
        scheduled visit of each time, as a factor. ``row`` has no name, and is the input row's number.
    """

    name: str
    reading: Literal["time", "visit", "row"] | None = None


@dataclass(frozen=True)
class Constant:
    """A number, a quoted text, TRUE or FALSE."""

    value: float | str | bool


@dataclass(frozen=True)
class Call:
    """A function with its arguments. As in R, an operator and a pair of brackets are functions too."""

    function: str
    arguments: tuple[Expression, ...] = ()
    keywords: tuple[tuple[str, Expression], ...] = ()


type Expression = Column | Constant | Call
# One term of a formula: a variable, or the interaction of several.
type Interaction = tuple[Expression, ...]

INPUT_ROW = Column("", "row")


def as_factor(expression: Expression) -> Call:
    """Return ``factor(expression)``."""
    return Call("factor", (expression,))


def is_call(expression: Expression | None, *functions: str) -> bool:
    """Say whether an expression is a call of one of some functions."""
    return isinstance(expression, Call) and expression.function in functions


def parts(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and everything inside it."""
    yield expression
    if isinstance(expression, Call):
        for argument in (*expression.arguments, *(value for _, value in expression.keywords)):
            yield from parts(argument)


def columns_in(*expressions: Expression) -> tuple[Column, ...]:
    """Return the columns that some expressions read, each once."""
    return tuple(dict.fromkeys(part for one in expressions for part in parts(one) if isinstance(part, Column)))


def with_columns(expression: Expression, change: Callable[[Column], Expression]) -> Expression:
    """Return an expression with each of its columns replaced."""
    if isinstance(expression, Column):
        return change(expression)
    if isinstance(expression, Constant):
        return expression
    return Call(
        expression.function,
        tuple(with_columns(argument, change) for argument in expression.arguments),
        tuple((name, with_columns(value, change)) for name, value in expression.keywords),
    )


def r_name(name: str) -> str:
    """Return a column's name as R writes it in a formula.

    Examples
    --------
    >>> r_name("dose.mg"), r_name("dose (mg)")
    ('dose.mg', '`dose (mg)`')
    """
    if re.fullmatch(r"[^\W\d_][\w.]*", name) and name not in R_RESERVED.split():
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def r_text(expression: Expression) -> str:
    """Return an expression as R prints it.

    Examples
    --------
    >>> r_text(Call("I", (Call("^", (Column("age"), Constant(2.0))),)))
    'I(age^2)'
    """
    if isinstance(expression, Column):
        name = r_name(expression.name) if expression.name else ""
        return f"{expression.reading}({name})" if expression.reading else name
    if isinstance(expression, Constant):
        return _constant_text(expression.value)
    function, arguments = expression.function, [r_text(argument) for argument in expression.arguments]
    if function == "(":
        return f"({arguments[0]})"
    if function == "pi":
        return function
    if re.match(r"[^\W\d]|\.", function):
        named = [f"{r_name(name)} = {r_text(value)}" for name, value in expression.keywords]
        return f"{function}({', '.join([*arguments, *named])})"
    if len(arguments) == 1:
        return function + arguments[0]
    return (function if function in _WITHOUT_SPACES else f" {function} ").join(arguments)


def _constant_text(value: float | str | bool) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else f"{value:.15g}"


def interaction_text(interaction: Interaction) -> str:
    """Return a term as R labels it."""
    return ":".join(map(r_text, interaction))
