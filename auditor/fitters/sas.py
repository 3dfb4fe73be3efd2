"""SAS: PROC MIXED for Gaussian outcomes and PROC GLIMMIX for the rest. No test executes this code."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np

from auditor.fitters.data import DataColumn
from auditor.fitters.job import LAPLACE, REML, Code, Job, Package, lacks, require
from auditor.fitters.r_code import varies_by_own_levels
from auditor.fitters.weights import sorted_weights
from auditor.model.covariance import Covariance
from auditor.model.expressions import Interaction
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import Autoregressive, Exponential
from auditor.model.kernels.spatial import Matern
from auditor.model.kernels.variances import Slopes
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods

_TYPES: dict[type[Kernel], str] = {FreeCorrelation: "un", Toeplitz: "toep", Exchangeable: "cs"}


def comment(text: object) -> str:
    """Return any text as one line of ASCII that can neither end a comment nor call a SAS macro.

    Examples
    --------
    >>> print(comment("a*/b\\n%x;"))
    a_/b\\n_x_
    """
    return json.dumps(str(text))[1:-1].replace('\\"', '"').translate(str.maketrans("*%&;", "____"))


def string(text: str) -> str:
    """Return text in single quotes, inside which SAS expands no macro."""
    return "'" + text.replace("'", "''") + "'"


def _name(column: DataColumn | str) -> str:
    return (column if isinstance(column, str) else column.name).replace(".", "_")


class _Step:
    """The statements of one procedure step, and of the data step that prepares its columns."""

    def __init__(self, job: Job) -> None:
        self.job = job
        mean = [column for variable in job.models[0].mean.variables for column in job.table.variable(variable)]
        self.classes = list(dict.fromkeys(_name(column) for column in mean if column.kind != "number"))
        self.prepared: list[str] = []
        self.statements: list[str] = []
        # Start values, in the order in which the procedure lists its parameters; None leaves them to SAS.
        self.start: list[str] | None = []
        # What each decay's index was divided by, in the same order.
        self.scales: list[float] = []

    def as_class(self, name: str) -> str:
        """Declare a column in the CLASS statement."""
        self.classes += [] if _name(name) in self.classes else [_name(name)]
        return _name(name)

    def subject(self, term: Term) -> str:
        """Return the SUBJECT= of a term."""
        return "intercept" if term.by is None else self.as_class(self.job.group(term))

    def begin_at(self, *values: str) -> None:
        """Add start values."""
        if self.start is not None:
            self.start += values

    def add_coefficients(self, term: Term) -> None:
        """Add an intercept, or slopes."""
        effects, correlated = ["intercept"], False
        if isinstance(term.scale, Slopes):
            own = self.job.table.slope_formula(term.scale)
            if any(
                column.kind != "number" for variable in own.variables for column in self.job.table.variable(variable)
            ):
                raise lacks(term)
            effects = effects if own.intercept else []
            effects += ["*".join(map(_name, columns)) for one in own.terms for columns in _effects(self.job, one)]
            correlated = term.scale.correlated and len(effects) > 1
            self.start = None
        self.begin_at("&v")
        self.statements.append(
            f"random {' '.join(effects)} / subject={self.subject(term)}{' type=un' if correlated else ''};"
        )

    def add_correlated(self, term: Term, *, in_errors: bool, local: bool) -> None:
        """Add a correlated term: in the errors, or as a random effect of each of its distinct values."""
        if term.heterogeneous or term.by_level:
            kind, effect = self._by_level(term)
        else:
            kind, effect = self._by_distance(term, in_errors)
        options = f"subject={self.subject(term)} type={kind}"
        if in_errors:
            words = ["repeated", effect, "/", options, "local" if local else ""]
            self.statements.append(" ".join(filter(None, words)) + ";")
        else:
            self.statements.append(f"random {effect} / {options};")
        self.begin_at(*(["1"] if in_errors and not local else ["&v", "1"]))

    def _by_level(self, term: Term) -> tuple[str, str]:
        job, kernel = self.job, term.kernels[0]
        if len(term.kernels) > 1 or (term.heterogeneous and not varies_by_own_levels(job, term)):
            raise lacks(term)
        index = term.scale.index if term.heterogeneous else kernel.index
        column, self.start = job.table.factor(index), None
        if not isinstance(kernel, Exchangeable | FreeCorrelation):
            require(job.distinct(index) == len(column.labels), f"drops an empty step from the {term.title}")
        effect = _name(column)
        if column.sorted_levels != list(range(len(column.labels))):
            # SAS sorts labels by their letters, so it is given their places in the schedule.
            effect = f"_level{len(self.prepared) + 1}"
            self.prepared.append(f"{effect} = whichc({_name(column)}, {', '.join(map(string, column.written))});")
        if isinstance(kernel, Autoregressive):
            steps = np.diff(np.unique(job.points[kernel.index]))
            require(np.allclose(steps, steps[0]), f"counts unequal steps as equal in the {term.title}")
            self.scales.append(float(steps[0]))
            return "arh(1)", self.as_class(effect)
        if type(kernel) not in _TYPES or (isinstance(kernel, FreeCorrelation) and not term.heterogeneous):
            raise lacks(term)
        varying = "h" if term.heterogeneous and not isinstance(kernel, FreeCorrelation) else ""
        return _TYPES[type(kernel)] + varying, self.as_class(effect)

    def _by_distance(self, term: Term, in_errors: bool) -> tuple[str, str]:
        """SP(EXP) is σ² exp(−d/θ), so a decay is 1/θ. SP(POWA) has a correlation ρ at distance one on each axis."""
        allowed = Exponential | Matern if len(term.kernels) == 1 else Exponential
        if not all(isinstance(kernel, allowed) for kernel in term.kernels):
            raise lacks(term)
        require(term.values.get("smoothness", 0.5) == 0.5, "estimates a Matérn smoothness, where this model fixes it")
        axes = []
        for kernel in term.kernels:
            self.scales.append(self.job.scale(kernel))
            for column in self.job.axes(term, kernel):
                axes.append(f"_axis{len(self.prepared) + 1}")
                self.prepared.append(f"{axes[-1]} = {_name(column)} / {self.scales[-1]:g};")
        effect = ""
        if not in_errors:
            effect = self.as_class(f"_place{len(self.prepared) + 1}")
            self.prepared.append(f"{effect} = catx(' ', {', '.join(axes)});")
        if len(term.kernels) > 1:
            self.start = None
        return f"sp({'exp' if len(term.kernels) == 1 else 'powa'})({' '.join(axes)})", effect

    def add_residual(self, residual: Term, *, gaussian: bool) -> None:
        """Add a residual that is not the procedure's own."""
        group = (
            f"group={self.as_class(self.job.table.factor(residual.scale.index).name)}" if residual.heterogeneous else ""
        )
        if group:
            self.start = None
        if not gaussian:
            self.statements.append(f"random intercept / subject={self.as_class('input_row')} {group}".rstrip() + ";")
        elif group:
            self.statements.append(f"repeated / {group};")


def write(job: Job, covariance: Covariance) -> Code:
    """Return one procedure step."""
    gaussian, residual, step = job.family == "gaussian", covariance.residual, _Step(job)
    plain = [term for term in covariance.dependence if not term.correlated]
    correlated = [term for term in covariance if term.correlated]
    # One untied term can go in the errors, which is far cheaper than a latent value for each time or place.
    may = gaussian and not (residual and residual.heterogeneous)
    errors = next((t for t in correlated if may and (t.by is not None or not plain) and not job.has_ties(t)), None)
    for term in plain:
        step.add_coefficients(term)
    for term in sorted(correlated, key=lambda term: term is errors):
        step.add_correlated(term, in_errors=term is errors, local=bool(residual))
    require(errors or residual or not gaussian, "needs a residual term in this model")
    if residual and not job.negative_binomial:
        step.add_residual(residual, gaussian=gaussian)
    if correlated and step.start is not None:
        step.begin_at(*(["&v"] if gaussian or residual else []))
        step.statements.append(f"parms {' '.join(f'({value})' for value in step.start)};")

    body = [_model(job, step), *step.statements, *_estimates(job, step.classes), "ods output CovParms=estimates;"]
    if step.classes:
        body.insert(0, f"class {' '.join(step.classes)};")
    lines = ["data fitted;", "  set d;", *(f"  {line}" for line in step.prepared), "run;"] if step.prepared else []
    data = "fitted" if step.prepared else "d"
    lines.append(f"proc mixed data={data} method=reml;" if gaussian else f"proc glimmix data={data} method=laplace;")
    return Code([*lines, *(f"  {line}" for line in body), "run;"], [f"{scale:.12g}" for scale in step.scales])


def _effects(job: Job, term: Interaction) -> list[tuple[DataColumn, ...]]:
    """Return a term as SAS effects: one for each combination of its numeric columns, the first varying fastest."""
    return [columns[::-1] for columns in product(*(job.table.variable(variable) for variable in reversed(term)))]


def _model(job: Job, step: _Step) -> str:
    mean, outcome, size = job.models[0].mean, _name(job.table.outcome), job.table.size
    effects = ["*".join(map(_name, columns)) for term in mean.terms for columns in _effects(job, term)]
    options = ["solution"] if mean.intercept else ["noint", "solution"]
    if job.family == "gaussian":
        options.append("ddfm=kr")
    elif job.family == "binary":
        outcome = f"{outcome}/{_name(size)}" if size else f"{outcome}(event='1')"
        options.append(f"dist={'binomial' if size else 'binary'} link=logit")
    else:
        options.append(f"dist={'negbin' if job.negative_binomial else 'poisson'} link=log")
        if size:
            step.prepared.append(f"_offset = log({_name(size)});")
            options.append("offset=_offset")
    return f"model {outcome} = {' '.join(effects)} / {' '.join(options)};"


def _estimates(job: Job, classes: list[str]) -> Iterator[str]:
    """Yield an ESTIMATE for each contrast. Its weights go by position, which an empty cell would shift."""
    mean, level = job.models[0].mean, "" if job.confidence == 0.95 else f" alpha={1 - job.confidence:.6g}"
    for label, combination in () if job.has_aliased_columns else job.contrasts:
        weights, parts = sorted_weights(job, combination, every_level=True)[int(mean.intercept) :], []
        for term in mean.terms:
            variables = [job.table.variable(variable) for variable in term]
            sizes = [len(own[0].labels) or len(own) for own in variables]
            own, weights = weights[: np.prod(sizes)].reshape(sizes, order="F"), weights[np.prod(sizes) :]
            for columns in _effects(job, term):
                place = tuple(
                    slice(None) if one.labels else among.index(one)
                    for one, among in zip(columns, variables, strict=True)
                )
                # SAS lists an effect's levels with the last of the CLASS statement varying fastest.
                order = np.argsort([classes.index(_name(one)) for one in columns if one.labels])
                values = np.asarray(own[place]).transpose(*order).ravel()
                if values.any():
                    parts.append(f"{'*'.join(map(_name, columns))} {' '.join(f'{value + 0:.10g}' for value in values)}")
        yield f"estimate {string(comment(label))} {' '.join(parts)} / cl{level};"


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    if job.family == "gaussian":
        return Methods(REML, "t and F tests with Kenward–Roger degrees of freedom", "SAS PROC MIXED")
    return Methods(LAPLACE, "Wald t and F tests", "SAS PROC GLIMMIX")


PACKAGE = Package("SAS", ".sas", write, methods)
