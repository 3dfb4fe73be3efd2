"""The analysis as a protocol must state it: effects, covariance, estimation, test, fallback and computation."""

from dataclasses import dataclass

from auditor.analyzers.features import Measurements
from auditor.design import Factor
from auditor.inference.questions import Asked, Questions
from auditor.model.covariance import Model
from auditor.model.expressions import Column, Interaction, as_factor, columns_in, is_call, r_text
from auditor.model.functions import FACTORS
from auditor.recommender.compose import Step, in_words
from auditor.recommender.familiar import Familiar, familiar
from auditor.wording import listed, quoted, sentence

_FAMILIES = {
    "gaussian": "a linear mixed model",
    "binary": "a generalised linear mixed model with a binomial outcome and a logit link",
    "count": "a generalised linear mixed model with a Poisson outcome and a log link",
}


@dataclass(frozen=True)
class StatedTerm:
    """One covariance term, as a protocol states it."""

    title: str
    indexed_by: str
    formula: str
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class Protocol:
    """The declared model, or else the starting one, with the methods and the level of the intervals of its script."""

    model: str
    words: str
    kind: str
    terms: tuple[StatedTerm, ...]
    fixed_effects: str
    estimation: str
    test: str
    computation: str
    fallbacks: tuple[Step, ...]
    familiar: Familiar | None = None
    confidence: float = 0.95


@dataclass(frozen=True)
class Methods:
    """How a script estimates and tests, as a protocol states it."""

    estimation: str
    test: str
    computation: str


def protocol(
    measured: Measurements, model: Model, fallbacks: tuple[Step, ...], methods: Methods, confidence: float
) -> Protocol:
    """State a model, with the methods of its script."""
    covariance, design = model.covariance, measured.design
    effects = ["an intercept"] if model.mean.intercept else []
    effects += [_effect_words(measured, term) for term in model.mean.terms]
    if design.size and model.family == "count":
        effects.append(f"the log of {quoted(design.size.name)} as an offset")
    terms = tuple(
        StatedTerm(sentence(term.title), term.about.indexed_by, term.about.formula, term.about.assumptions)
        for term in covariance
    )
    kind = _FAMILIES[model.family]
    if measured.study.analysis.is_negative_binomial:
        kind = kind.replace("Poisson", "negative binomial")
    return Protocol(
        str(covariance),
        in_words(covariance),
        kind if covariance.dependence.terms else kind.replace(" mixed", ""),
        terms,
        "; ".join(effects[:-1]) + f"; and {effects[-1]}"
        if len(model.mean.terms) > 3
        else listed(effects, len(effects)),
        methods.estimation,
        methods.test,
        methods.computation,
        fallbacks,
        familiar(measured, model.mean, covariance),
        confidence,
    )


def _effect_words(measured: Measurements, term: Interaction) -> str:
    if len(term) > 1:
        names = [listed(quoted(column.name) for column in columns_in(variable)) for variable in term]
        plain = all(isinstance(variable, Column) or is_call(variable, *FACTORS) for variable in term)
        return f"the interaction of {listed(names if plain else map(r_text, term))}"
    variable, columns, roles = term[0], columns_in(*term), measured.study.roles
    if len(columns) != 1 or not (isinstance(variable, Column) or variable == as_factor(columns[0])):
        return r_text(variable)
    column = columns[0]
    labelled = not column.reading and isinstance(measured.design.variables[column.name], Factor)
    is_factor = labelled or column.reading == "visit" or variable != column
    if column.name == roles.time:
        return f"{quoted(column.name)} as a factor" if is_factor else f"a linear trend in {quoted(column.name)}"
    if column.name in roles.treatment and is_factor:
        return f"the treatment {quoted(column.name)}"
    return f"{quoted(column.name)} as a {'factor' if is_factor else 'linear term'}"


def contrast_words(questions: Questions, asked: Asked) -> str:
    """Return a contrast as a noun phrase."""
    grid, parts = questions.grid, []
    for compared in asked.contrast.compared:
        column, name = grid.columns_named(compared.column)[0], quoted(compared.column)
        if not (compared.levels or grid.is_factor(column)):
            parts.append(f"the slope per unit of {name}")
        elif compared.levels or len(grid.usual[column]) == 2:
            high, low = (quoted(grid.label(column, asked.combinations[0][i][1][column])) for i in (0, -1))
            parts.append(f"the difference, {high} minus {low},")
        else:
            parts.append(f"the differences between the levels of {name}")
    at = listed(f"{name} {value}" for name, value in asked.contrast.at)
    # In a difference of slopes, the difference is named first.
    words = " in ".join(sorted(parts, key=lambda part: "slope" in part.split()))
    return f"{words} at {at}" if at else words.removesuffix(",")
