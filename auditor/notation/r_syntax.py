"""R's syntax, as far as calls to fitting functions need it. The precedence is that of R's ``?Syntax``."""

import re
from typing import Any

from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Call, Column, Constant, Expression
from auditor.notation.limits import parse_tree

# A sum this long is far past any real formula, and well short of Python's limit on recursion.
_MOST_OPERATORS = 150

_GRAMMAR = r"""
?start: formula ";"? | name ("<-" | "=") formula ";"? -> assignment
?formula: either | TILDE either -> unary | either TILDE either -> binary
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum SIGN product -> binary
?product: special | product TIMES special -> binary
?special: crossing | special SPECIAL crossing -> binary
?crossing: signed | crossing COLON signed -> binary
?signed: power | SIGN signed -> unary
?power: postfix | postfix POWER signed -> binary
?postfix: atom | postfix DOLLAR name -> binary | postfix "[" [formula] ("," [formula])* "]" -> subset
?atom: NUMBER -> number | STRING -> string | name | "(" formula ")" -> brackets
     | name "(" [argument ("," argument)*] ")" -> call
?argument: formula | (name | string_key) "=" formula -> keyword
string_key: STRING
name: NAME | QUOTED_NAME | NAME "::" NAME

TILDE: "~"
OR: "||" | "|"
AND: "&"
NOT: "!"
COMPARE: /<=|>=|==|!=|<(?!-)|>/
SIGN: /[-+]/
TIMES: /\*(?!\*)|\//
SPECIAL: /%[^%\n]*%/
COLON: /:(?!:)/
POWER: "^" | "**"
DOLLAR: "$"
NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?L?/
NAME: /([^\W\d]|\.)[\w.]*/
QUOTED_NAME: /`(\\.|[^`\\])+`/
STRING: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/
%ignore /\s+/
%ignore /#[^\n]*/
"""
# What a word processor or a PDF puts in place of R's own characters.
_TYPESET = str.maketrans({"∼": "~", "˜": "~", "−": "-", "–": "-", "∗": "*", "×": "*", "∣": "|", "“": '"', "”": '"'})
_LOGICAL = {"TRUE": True, "FALSE": False}


def parse_r(text: str) -> Expression:
    """Return the expression in a text, without any assignment before it.

    Examples
    --------
    >>> from auditor.model.expressions import r_text
    >>> r_text(parse_r("m <- lme4::lmer(y~a*b+(1|`my id`), REML=TRUE)"))
    'lmer(y ~ a * b + (1 | `my id`), REML = TRUE)'
    """
    # Text in backticks is a column's name, and stays as it is.
    pieces = re.split(r"(`(?:\\.|[^`\\])*`)", text)
    plain = "".join(piece if piece.startswith("`") else piece.translate(_TYPESET) for piece in pieces)
    tree = parse_tree(_GRAMMAR, plain, "R")
    if sum(node.data in ("binary", "unary", "subset") for node in tree.iter_subtrees()) > _MOST_OPERATORS:
        raise ModelError(f"The model text has more operators than the limit of {_MOST_OPERATORS}.")
    return _expression(tree)


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1])


def _name(node: Any) -> str:
    token = str(node.children[-1])
    return _unquoted(token) if token[0] in "`\"'" else token


def _expression(node: Any) -> Expression:
    parts = node.children
    match node.data:
        case "assignment":
            return _expression(parts[1])
        case "unary":
            return Call(str(parts[0]), (_expression(parts[1]),))
        case "binary":
            return Call(str(parts[1]).replace("**", "^"), (_expression(parts[0]), _expression(parts[2])))
        case "brackets":
            return Call("(", (_expression(parts[0]),))
        case "subset":
            return Call("subset", tuple(_expression(part) for part in parts if part is not None))
        case "number":
            return Constant(float(parts[0].removesuffix("L")))
        case "string":
            return Constant(_unquoted(parts[0]))
        case "call":
            return _call(_name(parts[0]), [part for part in parts[1:] if part is not None])
    if parts[0] in _LOGICAL:
        return Constant(_LOGICAL[parts[0]])
    return Call("pi") if parts[0] == "pi" else Column(_name(node))


def _call(function: str, given: list[Any]) -> Expression:
    arguments = tuple(_expression(one) for one in given if one.data != "keyword")
    keywords = tuple(
        (_name(one.children[0]), _keyword_value(one.children[1])) for one in given if one.data == "keyword"
    )
    match function, arguments, keywords:
        case ("time" | "visit") as reading, (Column(name, None),), ():
            return Column(name, reading)
        case "row", (), ():
            return INPUT_ROW
    return Call(function, arguments, keywords)


def _keyword_value(node: Any) -> Expression:
    """Read T and F as TRUE and FALSE, which as the value of an option they nearly always are."""
    value = _expression(node)
    return Constant(value == Column("T")) if value in (Column("T"), Column("F")) else value
