"""PROC MIXED and PROC GLIMMIX, with the meanings of the SAS/STAT User's Guide."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Call, Column, Constant, Expression, as_factor, columns_in
from auditor.model.family import Family
from auditor.model.mean import Mean
from auditor.notation.formulas import in_r_order
from auditor.notation.limits import check_limits, parse_tree
from auditor.notation.products import Effects, as_terms, factorial, times
from auditor.notation.r_calls import FAMILIES_KNOWN
from auditor.notation.statement import By, RandomCoefficients, Statement, Structure, intercept_for

# What follows the keyword of a CLASS, MODEL, RANDOM or REPEATED statement.
_GRAMMAR = r"""
start: effects ["/" options]
effects: effect*
effect: product ("|" product)* ["@" NUMBER]
product: nested ("*" nested)*
nested: NAME ["(" NAME ("*"? NAME)* ")"]
options: option*
option: NAME [BRACKETS] ["=" VALUE]
NAME: /[^\W\d]\w*/
NUMBER: /[0-9]+/
BRACKETS: /\([^()]*\)/
VALUE: /('[^']*'|"[^"]*"|[\w.-]+)(\s*\([^()]*\)|\s*[*@,]\s*\w+)*/
%ignore /\s+/
"""
_WITHOUT_EFFECT = (
    "run quit title title2 title3 footnote ods lsmeans lsmestimate estimate contrast slice output store id label "
    "format nloptions covtest code options"
)
# Options that change what is printed or how it is computed, and not the model.
_PRINTING = (
    "s solution cl alpha alphap ddfm ddf df chisq corrb covb covbi e e1 e2 e3 htype outp outpm outpred outpredm "
    "residual influence vciry oddsratio or g gc gci gcorr gi v vc vci vcorr vi r rc rci rcorr ri hlm hlps singular "
    "notest intercept ratio nofullz"
)
_NEGATIVE_BINOMIAL = ("negbinomial", "negbin", "nb")
_FAMILIES: dict[str, tuple[Family, str]] = {
    **dict.fromkeys(("gaussian", "normal", "g", "n"), ("gaussian", "identity")),
    **dict.fromkeys(("binary", "binomial", "bin", "b"), ("binary", "logit")),
    **dict.fromkeys(("poisson", "poi", "p", *_NEGATIVE_BINOMIAL), ("count", "log")),
}
_BY_LEVEL = {
    **dict.fromkeys(("un", "unr", "chol"), ("unstructured", True)),
    "ar(1)": ("ar1", False),
    "arh(1)": ("ar1", True),
    "cs": ("compound_symmetry", False),
    "csh": ("compound_symmetry", True),
    "toep": ("toeplitz", False),
    "toeph": ("toeplitz", True),
}
_INDEPENDENT = ("vc", "simple")


def is_sas(text: str) -> bool:
    """Say whether a text is a SAS step, with or without its PROC line."""
    return bool(re.search(r"(?im)(^|;|\*/)\s*(proc\s+\w+|model\s+[^\s~][^~;]*=[^~;]*;)", text))


@dataclass(frozen=True)
class _Clause:
    """One statement: its effects, and its options in lower case."""

    text: str
    effects: Effects
    options: dict[str, str]

    def refusal(self, reason: str) -> ModelError:
        return ModelError(f'Cannot read "{self.text[:120]}": {reason}')

    def allow(self, *names: str) -> None:
        for option in self.options:
            if option not in (*names, *_PRINTING.split()):
                raise self.refusal(f"the option {option} may change the model.")


def read_sas(text: str) -> Statement:
    """Return the model of one procedure step."""
    check_limits(text)
    plain = re.sub(r"(?s)/\*.*?\*/", " ", text)
    lines = [" ".join(line.split()) for line in re.findall(r"""(?:"[^"]*"|'[^']*'|[^;])+""", plain)]
    statements = [(line.split()[0].lower(), line) for line in lines if line and not line.startswith("*")]
    _check_statements(statements)
    # Options in brackets, such as ref=, only choose the reference level.
    declared = " ".join(line.partition("/")[0][5:] for word, line in statements if word == "class")
    classes = {name.lower() for name in re.sub(r"\([^()]*\)", " ", declared).split()}
    models = [line for word, line in statements if word == "model"]
    if len(models) != 1:
        raise ModelError("A SAS step needs exactly one MODEL statement.")
    statement = _model(models[0], classes)
    for word, line in statements:
        if word in ("random", "repeated"):
            statement = _with_covariance(statement, word, _clause(line, line[len(word) :], classes))
        elif word == "proc":
            statement = replace(statement, notes=(*statement.notes, *_notes(line)))
    return statement


def _check_statements(statements: list[tuple[str, str]]) -> None:
    for word, line in statements:
        if word == "proc":
            known = bool(re.match(r"(?i)proc (mixed|glimmix|hpmixed)\b", line))
        elif word == "parms":
            known = not re.search(r"(?i)\b(hold|eqcons|noiter)\b", line)
        else:
            known = word in ("class", "model", "random", "repeated", *_WITHOUT_EFFECT.split())
        if not known:
            raise ModelError(
                f'Cannot read "{line[:100]}". Give one step of PROC MIXED or GLIMMIX, with its CLASS, MODEL, '
                "RANDOM and REPEATED statements. Choose rows with --where."
            )


def _notes(proc: str) -> Iterator[str]:
    if re.search(r"(?i)\bempirical\b", proc):
        yield "EMPIRICAL standard errors are not assessed; those here come from the model."
    if re.search(r"(?i)\bwhere\b", proc):
        yield "The step fits only some rows. The audit uses all that the table and --where give."


def _clause(line: str, body: str, classes: set[str]) -> _Clause:
    effects, options = parse_tree(_GRAMMAR, body, "SAS").children
    given = {one.children[0].lower(): str(one.children[2] or "") for one in options.children} if options else {}
    return _Clause(line, [one for effect in effects.children for one in _effect(effect, classes)], given)


def _variable(name: str, classes: set[str]) -> Expression:
    # SAS ignores case, so one column must not become two.
    return as_factor(Column(name.lower())) if name.lower() in classes else Column(name.lower())


def _effect(node: Any, classes: set[str]) -> Effects:
    *products, most = node.children
    effects: Effects = []
    for product in products:
        own: Effects = [()]
        for nested in product.children:
            own = times(own, [tuple(_variable(name, classes) for name in nested.children if name)])
        effects = [one for one in factorial(effects, own) if most is None or len(one) <= int(most)]
    return effects


def _model(line: str, classes: set[str]) -> Statement:
    sides = re.fullmatch(r"(?is)model (\w+) ?(?:\([^()]*\))? ?(?:/ ?(\w+))? ?=(.*)", line)
    if sides is None:
        raise ModelError(f'Cannot read "{line[:120]}". Write MODEL response = effects.')
    clause = _clause(line, sides[3], classes)
    clause.allow("noint", "dist", "d", "distribution", "error", "link", "offset")
    options = {key: value.lower() for key, value in clause.options.items()}
    named = next((options[key] for key in ("dist", "d", "distribution", "error") if key in options), None)
    distribution = named or ("binomial" if sides[2] else "normal")
    family, link = _FAMILIES.get(distribution, (None, ""))
    if family is None or options.get("link", link) not in (link, "id" if family == "gaussian" else link):
        raise ModelError(
            f"Cannot assess dist={distribution} with link={options.get('link', 'its default')}. {FAMILIES_KNOWN}"
        )
    return Statement(
        in_r_order(as_terms(clause.effects), intercept="noint" not in options),
        response=_response(sides[1], line),
        family=family,
        negative_binomial=distribution in _NEGATIVE_BINOMIAL,
        size=Column(sides[2]) if sides[2] else None,
        offsets=(Column(options["offset"]),) if "offset" in options else (),
        bare_columns_are_numbers=True,
    )


def _response(name: str, line: str) -> Expression:
    """Return the response or, where the MODEL statement names its event, whether that happens."""
    event = re.search(r"""(?i)^model \w+ ?\([^()]*\bevent ?= ?(["'])(.*?)\1""", line)
    if event is None:
        return Column(name)
    level = float(event[2]) if re.fullmatch(r"-?\d+", event[2]) else event[2]
    return Call("as.numeric", (Call("==", (Column(name), Constant(level))),))


def _subject(clause: _Clause) -> By:
    written = next((clause.options[key] for key in ("subject", "sub", "subj") if key in clause.options), "")
    return tuple(name for name in re.findall(r"\w+", written.lower()) if name not in ("int", "intercept"))


def _with_covariance(statement: Statement, word: str, clause: _Clause) -> Statement:
    clause.allow("subject", "sub", "subj", "type", "group", "grp", "local", "rside")
    kind = re.sub(r"\s+(?=[(@])|(?<=[(@])\s+|\s+(?=\))", "", clause.options.get("type", "vc").lower())
    effects = [effect for effect in clause.effects if effect != (Column("_residual_"),)]
    in_errors = (
        word == "repeated" or len(effects) < len(clause.effects) or {"residual", "rside"} & clause.options.keys()
    )
    group = (clause.options.get("group") or clause.options.get("grp") or "").lower()
    if not in_errors:
        if group:
            raise clause.refusal("GROUP= is read only for independent errors.")
        return replace(statement, random=(*statement.random, *_random(clause, kind, _subject(clause))))

    if statement.family != "gaussian":
        raise clause.refusal("a covariance of the errors of a binary or count outcome is not a mixed model.")
    if not statement.residual or statement.residual_by or len(effects) > 1 or any(len(one) > 1 for one in effects):
        raise clause.refusal("the errors have one structure, over one effect.")
    if clause.options.get("local") or (group and (kind not in _INDEPENDENT or not group.isidentifier())):
        raise clause.refusal("GROUP= is read only for one column and independent errors, and LOCAL only by itself.")
    levels = as_factor(columns_in(*effects[0])[0]) if effects else INPUT_ROW
    if kind in _INDEPENDENT:
        return replace(statement, residual_by=group or None)
    if kind == "un(1)" and effects:
        return replace(statement, residual_by=columns_in(levels)[0].name)
    if not (kind.startswith("sp(") or {"subject", "sub", "subj"} & clause.options.keys()):
        raise clause.refusal("it needs SUBJECT=.")
    structure = _structure(clause, kind, levels, _subject(clause))
    return replace(statement, random=(*statement.random, structure), residual="local" in clause.options)


def _structure(clause: _Clause, kind: str, levels: Expression, by: By) -> Structure:
    if kind in _BY_LEVEL:
        name, heterogeneous = _BY_LEVEL[kind]
        return Structure(name, (levels,), by, heterogeneous)
    spatial = re.fullmatch(r"sp\((pow|exp|powa)\)\(([\w ]+)\)", kind)
    if spatial is None:
        raise clause.refusal(f"the types known are vc, {', '.join(_BY_LEVEL)}, sp(pow), sp(powa) and sp(exp).")
    axes = tuple(map(Column, spatial[2].split()))
    if spatial[1] != "powa":
        return Structure("ou" if len(axes) == 1 else "spatial", axes, by)
    product = None
    for axis in reversed(axes):
        product = Structure("ou", (axis,), by, times=product)
    assert product is not None
    return product


def _random(clause: _Clause, kind: str, by: By) -> Iterator[RandomCoefficients | Structure]:
    effects = [effect for effect in clause.effects if effect not in ((Column("int"),), (Column("intercept"),))]
    intercept = len(effects) < len(clause.effects)
    classes = [variable for effect in effects for variable in effect if not isinstance(variable, Column)]
    if kind in _INDEPENDENT or (kind == "un(1)" and not classes):
        # Each effect has one variance, which the levels of its class variables share.
        yield from [intercept_for(by)] if intercept else []
        for term in as_terms(effects):
            own = tuple(column.name for column in columns_in(*(one for one in term if one in classes)))
            numbers = tuple(one for one in term if one not in classes)
            yield RandomCoefficients(Mean((numbers,), False) if numbers else Mean(), (*by, *own))
    elif kind in ("un", "unr", "chol") and not classes:
        yield RandomCoefficients(Mean(tuple(as_terms(effects)), intercept), by)
    elif intercept or len(effects) != 1 or len(effects[0]) != 1 or not (classes or kind.startswith("sp(")):
        raise clause.refusal(f"type={kind} is read only over one class variable.")
    else:
        yield _structure(clause, kind, effects[0][0], by)
