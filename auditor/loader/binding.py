"""Bind the model that a user stated to the columns of a table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from auditor.arrays import Ints, combine, levels, same_groups
from auditor.design import Stated
from auditor.errors import ModelError, OptionError
from auditor.loader.factors import grouping_columns, nestings
from auditor.loader.table import Table
from auditor.loader.times import read_times
from auditor.loader.variables import numbers_in
from auditor.model.covariance import Covariance
from auditor.model.expressions import (
    Call,
    Column,
    Expression,
    Interaction,
    as_factor,
    columns_in,
    is_call,
    r_text,
    with_columns,
)
from auditor.model.functions import FACTORS
from auditor.model.mean import Compared, Contrast, Mean
from auditor.model.presets import PRESETS, as_overdispersion, make_term, preset
from auditor.model.terms import Spec, Term
from auditor.notation.contrasts import parse_contrast
from auditor.notation.formulas import in_r_order
from auditor.notation.statement import By, RandomCoefficients, Statement, Structure, specs_of
from auditor.notation.terms import sum_of
from auditor.notation.texts import read_statement
from auditor.study import Study
from auditor.wording import quoted

_LOGICAL = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "!", "%in%")


@dataclass(frozen=True)
class Binding:
    """What the loader must read for a stated model.

    Attributes
    ----------
    variables
        The columns in its formulas and contrasts; those in ``numbers`` are numbers even if they have value labels.
    groupings
        The columns of each grouping, by its name.
    size
        Trials or exposures, where those are more than one column as it stands.
    """

    stated: Stated
    variables: tuple[str, ...]
    numbers: frozenset[str]
    groupings: dict[str, By]
    size: Expression | None


def statement_of(study: Study) -> Statement:
    """Return what the study's model and mean say together."""
    return read_statement(study.analysis.model, study.analysis.mean)


def with_outcome_and_size(table: Table, study: Study) -> Study:
    """Return the study with the outcome, trials and exposure that its formula names.

    A table of the design alone has no outcome, so a response that is not among its columns is passed over.
    """
    statement, roles = statement_of(study), study.roles
    named = [column.name for column in columns_in(statement.response)] if statement.response else []
    taken = {
        name.casefold() for name in (roles.subject, roles.site, roles.time, roles.x, roles.y, *roles.group) if name
    }
    if named and not roles.outcome and all(map(table.find, named)) and named[0].casefold() not in taken:
        study = study.with_options(outcome=named[0])
    size = _size(statement, study)
    option = "trials" if study.analysis.family == "binary" else "exposure"
    declared = study.option(option)
    if size and declared and not (isinstance(size, Column) and table[size.name] is table[declared]):
        raise OptionError(f"The model gives {r_text(size)} as the {option}, and so does --{option}. Keep one.")
    return study.with_options(**{option: size.name}) if isinstance(size, Column) else study


def _size(statement: Statement, study: Study) -> Expression | None:
    """Return the trials of a binomial outcome, or the exposure of a count: the exponential of its offsets."""
    family = study.analysis.family
    if statement.size and family != "binary":
        raise ModelError("A response of successes and failures needs the binomial family.")
    if not statement.offsets or family == "gaussian":
        return statement.size
    if family == "binary":
        raise ModelError(f"Cannot assess the offset {r_text(statement.offsets[0])} of a binary outcome.")
    factors: list[Expression] = []
    for offset in statement.offsets:
        logged = (
            isinstance(offset, Call) and offset.function == "log" and len(offset.arguments) + len(offset.keywords) == 1
        )
        factors.append(offset.arguments[0] if isinstance(offset, Call) and logged else Call("exp", (offset,)))
    product = factors[0]
    for factor in factors[1:]:
        product = Call("*", (Call("(", (product,)), Call("(", (factor,))))
    return product


def mean_columns(study: Study) -> list[str]:
    """Return the columns of any stated mean, as its text spells them."""
    return [column.name for column in (statement_of(study).mean or Mean()).columns]


def model_groupings(study: Study) -> list[set[str]]:
    """Return the columns of each grouping of the stated model and truth, in lower case."""
    found: list[set[str]] = []
    for text in filter(None, (study.analysis.model, study.analysis.truth)):
        statement = read_statement(text, None)
        found += [{name.casefold() for name in part.by} for part in statement.random]
        specs = (spec for term in statement.terms or () for spec in term.specs)
        found += [{part.strip(" `").casefold() for part in spec.by.split(":")} for spec in specs if spec.by]
    return found


def names_columns(study: Study) -> bool:
    """Say whether the model or the mean names columns, which is then enough to run."""
    statement = statement_of(study)
    own = (spec for term in statement.terms or () for spec in term.specs)
    return bool(statement.mean or statement.random or any(spec.on or spec.by for spec in own))


class Binder:
    """Spells a model's columns as the table does, and gives its terms the meaning that their types imply."""

    def __init__(self, table: Table, study: Study) -> None:
        self.table, self.study, self.statement = table, study, statement_of(study)
        self.parents = dict(nestings(table, study))
        self.groupings: dict[str, By] = {}
        self.factors = {self._name(name) for name in self.statement.factors}

    def bind(self) -> tuple[Binding, Study]:
        """Return the binding, and the study with each grouping of the model among its groups."""
        statement, study = self.statement, self.study
        mean = statement.mean and in_r_order(
            map(self._in_mean, statement.mean.terms), intercept=statement.mean.intercept
        )
        covariance, truth = self._with_overdispersion(self._covariance()), self._truth()
        contrasts = tuple(self._contrast(parse_contrast(text)) for text in study.analysis.contrast)
        written = study.analysis.model if statement.terms is None else None
        notes = (*statement.notes, *self._other_response())
        stated = Stated(mean, covariance, contrasts, written, notes, self._response(), truth)

        size = _size(statement, study)
        size = None if size is None or isinstance(size, Column) else self._spelt(size)
        used = [*(mean.variables if mean else ()), *_term_variables(covariance), *_term_variables(truth)]
        columns = [column for column in columns_in(*used) if not column.reading]
        numbers = {one.name for one in used if isinstance(one, Column)} if statement.bare_columns_are_numbers else set()
        variables = tuple(column.name for column in columns)
        binding = Binding(stated, variables, frozenset(numbers), self.groupings, size)
        return binding, study.with_options(group=self._groups())

    def _covariance(self) -> Covariance | None:
        if self.statement.terms is not None:
            return sum_of([self._own_term(term) for term in self.statement.terms])
        return None if self.study.analysis.model is None else sum_of([*self._random_terms(), *self._residual()])

    def _with_overdispersion(self, covariance: Covariance | None) -> Covariance | None:
        """Give a negative binomial model its residual term, whose variance is the overdispersion."""
        analysis = self.study.analysis
        if covariance is None or not analysis.is_negative_binomial:
            return covariance
        residual, k = as_overdispersion(covariance.residual or preset("residual")), analysis.overdispersion
        if residual.heterogeneous or (k and not math.isclose(residual.values.get("variance", k), k, rel_tol=1e-4)):
            raise OptionError("The residual of a negative binomial model is its --overdispersion. Give one value.")
        return Covariance((*covariance.dependence, residual.given(variance=k) if k else residual))

    def _truth(self) -> Covariance | None:
        if self.study.analysis.truth is None:
            return None
        other = Binder(self.table, self.study.with_options(model=self.study.analysis.truth, mean=None))
        if other.statement.mean:
            raise ModelError("--truth is a covariance alone. Leave out its fixed effects.")
        truth = other._covariance()
        self.groupings |= other.groupings
        return truth

    def _groups(self) -> tuple[str, ...]:
        roles = self.study.roles
        kept = {roles.subject, roles.site, roles.time, *roles.treatment}
        new = [name for name, by in self.groupings.items() if name not in kept and levels(self._codes(by)) > 1]
        declared = [self._codes(grouping_columns(self.table, name)) for name in roles.group]
        return (
            *roles.group,
            *(n for n in new if not any(same_groups(self._codes(self.groupings[n]), d) for d in declared)),
        )

    def _other_response(self) -> Iterator[str]:
        named = [column.name for column in columns_in(*filter(None, [self.statement.response]))]
        outcome = self.study.roles.outcome
        if outcome and named and all(map(self.table.find, named)) and outcome not in map(self._name, named):
            yield f"The outcome is {quoted(outcome)}, as declared, though the formula has {quoted(named[0])}."

    def _response(self) -> Expression | None:
        response, outcome = self.statement.response, self.study.roles.outcome
        if response is None or not all(self.table.find(column.name) for column in columns_in(response)):
            return None
        response = self._spelt(response)
        if outcome not in [column.name for column in columns_in(response)]:
            return None
        for offset in self.statement.offsets if self.study.analysis.family == "gaussian" else ():
            response = Call("-", (response, Call("(", (self._spelt(offset),))))
        return None if isinstance(response, Column) else response

    def _name(self, name: str) -> str:
        time = self.study.roles.time
        return time if time and name.casefold() == time.casefold() else self.table[name].name

    def _spelt(self, expression: Expression) -> Expression:
        return with_columns(expression, lambda one: replace(one, name=self._name(one.name)) if one.name else one)

    def _in_mean(self, term: Interaction) -> Interaction:
        return tuple(self._with_type(self._spelt(variable)) for variable in term)

    def _with_type(self, variable: Expression) -> Expression:
        """Write factor() around a column that the text declares to be one, unless it holds labels anyway."""
        columns = columns_in(variable)
        if len(columns) != 1 or variable not in (columns[0], as_factor(columns[0])):
            return variable
        column = columns[0]
        if self.statement.bare_columns_are_numbers and self._is_factor(column):
            return column
        return as_factor(column) if column.name in self.factors and not self._is_factor(column) else variable

    def _is_factor(self, variable: Expression) -> bool:
        if isinstance(variable, Call):
            if variable.function in ("I", "("):
                return self._is_factor(variable.arguments[0])
            return variable.function in (*FACTORS, "relevel", *_LOGICAL)
        if not isinstance(variable, Column) or variable.reading:
            return isinstance(variable, Column) and variable.reading == "visit"
        if variable.name == self.study.roles.time and read_times(self.table, variable.name, self.study).moments:
            return False
        despite_labels = self.statement.bare_columns_are_numbers
        return numbers_in(self.table, self.table[variable.name], self.study, despite_labels=despite_labels) is None

    def _codes(self, by: By) -> Ints:
        """Number the combinations of some columns, each within any parents that its labels restart in."""
        names = list(by)
        for name in names:
            names += [self.parents[name]] if name in self.parents else []
        return combine(*(self.table[name].factor().codes for name in names))

    def _grouping(self, by: By) -> str | None:
        """Return the name of a grouping: that of one of its columns, if the others add nothing."""
        if not by:
            return None
        columns = tuple(dict.fromkeys(self.table[name].name for name in by))
        if len(columns) > 1:
            joint = self._codes(columns)
            columns = next(((name,) for name in reversed(columns) if same_groups(self._codes((name,)), joint)), columns)
        self.groupings[":".join(columns)] = columns
        return ":".join(columns)

    def _on(self, spec: Spec) -> Spec:
        """Spell a structure's columns. A process on the labels of the time column runs on their times."""
        on = tuple(tuple(map(self._spelt, term)) for term in spec.on)
        if PRESETS[spec.name].needs_distances:
            on = tuple(tuple(map(self._as_number, term)) for term in on)
        options = tuple((key, v if isinstance(v, bool) else tuple(map(self._spelt, v))) for key, v in spec.options)
        return replace(spec, on=on, options=options)

    def _as_number(self, variable: Expression) -> Expression:
        if not self._is_factor(variable) or not isinstance(variable, Column):
            return variable
        if variable.name != self.study.roles.time:
            raise ModelError(
                f'"{variable.name}" holds labels, which give no distances. Use numbers, or declare it as --time.'
            )
        return replace(variable, reading="time")

    def _own_term(self, term: Term) -> Term:
        specs = []
        for spec in term.specs:
            by = spec.by
            if by is not None and term.is_residual:
                by = self._name(by)
            elif by is not None:
                columns = grouping_columns(self.table, by)
                by = ":".join(columns)
                self.groupings[by] = columns
            specs.append(replace(self._on(spec), by=by, prefix=""))
        return make_term(specs, term.values_by_spec())

    def _random_terms(self) -> Iterator[Term]:
        for part in self.statement.random:
            if isinstance(part, Structure):
                part = self._placed(part)
                self._check_steps(part)
            elif part.unless_single_rows and levels(self._codes(part.by)) == len(self.table):
                continue
            for factors in specs_of(part, self._grouping(part.by), lambda one: self._is_factor(self._spelt(one))):
                if factors[0][0].name == "group" and factors[0][0].by is None:
                    raise ModelError("A random intercept needs a grouping.")
                yield make_term([self._on(spec) for spec, _ in factors], [values for _, values in factors])

    def _placed(self, part: Structure) -> Structure:
        """Read glmmTMB's ``exp(pos + 0 | group)``, whose columns were made for the fit, on the coordinates."""
        roles = self.study.roles
        if part.name != "spatial":
            return part
        if (len(part.by) == 1 and not self.table.find(part.by[0]) and part.from_num_factor) or (
            part.by and levels(self._codes(part.by)) == 1
        ):
            part = replace(part, by=())
        named = [column.name for column in columns_in(*part.on)]
        if len(named) == 1 and part.from_num_factor:
            if not self.table.find(named[0]) and (roles.x or roles.lon or self.study.source.distances):
                return replace(part, on=())
            if not part.values:
                return replace(part, name="ou")
        return part

    def _check_steps(self, part: Structure) -> None:
        columns = columns_in(*part.on)
        if not part.whole_steps or len(columns) != 1 or not self.table.find(columns[0].name):
            return
        values = numbers_in(self.table, self.table[columns[0].name], self.study)
        if values is None or not (isinstance(part.on[0], Column) or is_call(part.on[0], *FACTORS)):
            return
        known = np.unique(values[np.isfinite(values)])
        if (known % 1).any() or (part.name == "toeplitz" and (np.diff(known) != 1).any()):
            raise ModelError(
                f'This {part.name} counts steps by the values of "{columns[0].name}", which are not '
                f"{'consecutive ' if part.name == 'toeplitz' else ''}whole numbers. Ask the authors what was fitted."
            )

    def _residual(self) -> Iterator[Term]:
        by = self.statement.residual_by
        if self.study.analysis.family == "gaussian" and self.statement.residual:
            yield make_term([Spec("residual", by=by and self._name(by))])

    def _contrast(self, contrast: Contrast) -> Contrast:
        compared = tuple(Compared(self._name(one.column), one.levels) for one in contrast.compared)
        return Contrast(contrast.text, compared, tuple((self._name(name), value) for name, value in contrast.at))


def _term_variables(covariance: Covariance | None) -> Iterator[Expression]:
    for spec in (spec for term in covariance or () for spec in term.specs):
        yield from (variable for term in spec.on for variable in term)
        yield from (variable for _, choice in spec.options if not isinstance(choice, bool) for variable in choice)
        if spec.name == "residual" and spec.by:
            yield Column(spec.by)


def stated_columns(study: Study) -> list[str]:
    """Return every name that the model may mean as a column, for a reader that must be told in advance."""
    statement = statement_of(study)
    names = [statement.residual_by or ""]
    expressions = [*filter(None, [statement.response, statement.size]), *statement.offsets]
    expressions += [*(statement.mean or Mean()).variables, *_term_variables(statement.terms)]
    for term in statement.terms or ():
        names += [part for spec in term.specs if spec.by for part in (spec.by, *spec.by.split(":"))]
    for part in statement.random:
        names += part.by
        expressions += part.formula.variables if isinstance(part, RandomCoefficients) else part.variables
    return [name for name in (*names, *(column.name for column in columns_in(*expressions))) if name]
