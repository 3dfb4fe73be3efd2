"""The named structures. Each takes its indices from the roles, unless ``on`` and ``by`` give others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Column, Interaction, interaction_text
from auditor.model.indices import Grouping, Index, row_position
from auditor.model.kernels.base import Kernel, ScaleKernel
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import (
    Autoregressive,
    AutoregressiveByOrder,
    Exponential,
    RandomWalk,
    RegionalExponential,
)
from auditor.model.kernels.spatial import Areal, Gneiting, Matern
from auditor.model.kernels.variances import Independent, Slopes, Variance, VarianceByLevel, VarianceRate
from auditor.model.terms import Description, Spec, Term
from auditor.wording import listed, quoted

_ONE_VARIANCE = Variance()


@dataclass(frozen=True)
class Preset:
    """A named structure.

    Attributes
    ----------
    formula
        The covariance of two observations. ``$`` stands for the variance.
    takes
        Which of ``on`` and ``by`` it accepts.
    options
        Its switches, with their defaults.
    """

    title: str
    indexed_by: str
    formula: str
    assumptions: tuple[str, ...]
    kernels: tuple[Kernel, ...] = ()
    by: str | None = None
    scale: ScaleKernel = _ONE_VARIANCE
    takes: tuple[str, ...] = ("on", "by")
    options: tuple[tuple[str, bool], ...] = ()

    @property
    def needs_distances(self) -> bool:
        """Whether what it is ``on`` must be numbers, or labels that name times."""
        return any(not (kernel.by_level or kernel.by_steps) for kernel in self.kernels)


def _intercept(title: str, level: str, by: str | None) -> Preset:
    assumption = f"All observations of one {level} share one effect, which is independent of the others’."
    return Preset(title, level, f"$ within one {level}, else 0", (assumption,), by=by, takes=() if by else ("by",))


_STATIONARY = "Variance and correlation stay the same throughout follow-up."
_ONE_OR_MANY_VARIANCES = (("heterogeneous", False),)

PRESETS = {
    "subject": _intercept("subject intercept", "subject", "subject"),
    "site": _intercept("site intercept", "site", "site"),
    "group": _intercept("intercept", "level", None),
    "period": _intercept("period effect", "time point", "period"),
    "slope": Preset(
        "random intercept and slope",
        "unit and study time",
        "τ_{0}^{2} + ρτ_{0}τ_{1}(s + t) + τ_{1}^{2}st",
        ("Each unit departs from the mean along a straight line, so variance changes with time.",),
        by="unit",
        scale=Slopes(on="study_time", axis="follow_up"),
        options=(("intercept", True), ("correlated", True)),
    ),
    "ou": Preset(
        "Ornstein–Uhlenbeck process",
        "unit and elapsed time",
        "$ exp(−φ|s − t|)",
        ("Dependence fades with elapsed time, at one rate for all units. It is AR(1) in continuous time.", _STATIONARY),
        (Exponential(on="time", axis="time"),),
        by="unit",
    ),
    "ar1": Preset(
        "AR(1) process on the time grid",
        "unit and grid step",
        "$ρ^{k} at k steps of length Δ, with ρ = exp(−φΔ)",
        ("Steps are equally long, and a missed step still counts.", _STATIONARY),
        (Autoregressive(on="grid", axis="time"),),
        by="unit",
        options=_ONE_OR_MANY_VARIANCES,
    ),
    "ar1_visit": Preset(
        "AR(1) process by visit order",
        "unit and visit order",
        "$ρ^{k} for visits k places apart",
        ("Dependence follows the number of visits, however much time passes between them.", _STATIONARY),
        (AutoregressiveByOrder(on="order", axis="order"),),
        by="unit",
    ),
    "random_walk": Preset(
        "random walk",
        "unit and time since its first visit",
        "$ min(s, t)",
        ("Changes accumulate and never revert, so variance grows with time.",),
        (RandomWalk(on="since"),),
        by="unit",
        scale=VarianceRate(axis="follow_up"),
    ),
    "unstructured": Preset(
        "unstructured covariance",
        "unit and scheduled visit",
        "$ρ_{jk} for visits j and k",
        ("All units share one schedule and one covariance matrix.",),
        (FreeCorrelation(on="visit"),),
        by="unit",
        options=(("heterogeneous", True),),
    ),
    "toeplitz": Preset(
        "Toeplitz covariance",
        "unit and scheduled visit",
        "$ρ_{m} for visits m steps apart",
        ("Visits are equally spaced, and correlation depends only on the number of steps.",),
        (Toeplitz(on="visit"),),
        by="unit",
        options=_ONE_OR_MANY_VARIANCES,
    ),
    "compound_symmetry": Preset(
        "compound symmetry",
        "unit and visit",
        "$ at one visit, $ρ between visits",
        ("Correlation does not fade with time.",),
        (Exchangeable(on="order"),),
        by="unit",
        options=_ONE_OR_MANY_VARIANCES,
    ),
    "spatial": Preset(
        "distance-based spatial effect",
        "location",
        "$ exp(−φd)",
        (
            "The chosen distance captures proximity: no barrier or network overrides it.",
            "Dependence is the same in every direction and every part of the area.",
        ),
        (Matern(on="location", axis="space"),),
    ),
    "areal": Preset(
        "neighbourhood (intrinsic CAR) effect",
        "area",
        "$Q^{−}, with Q the scaled Laplacian of the neighbour graph",
        ("Sharing a border is what makes areas alike, whatever their size.",),
        (Areal(on="site"),),
        takes=("by",),
    ),
    "separable": Preset(
        "separable space-time effect",
        "location and time",
        "$ exp(−φ_{s}d) exp(−φ_{t}h)",
        (
            "Spatial correlation has the same form at every time, and temporal correlation at every location.",
            "The two multiply. A full site × time table makes this testable; it does not make it true.",
        ),
        (
            Matern(on="location", axis="space", prefix="space_"),
            Exponential(on="time", axis="shared_time", prefix="time_"),
        ),
        takes=("by",),
    ),
    "nonseparable": Preset(
        "nonseparable space-time effect",
        "location and time",
        "$ exp(−φ_{t}h) ψ^{−βn/2} exp(−φ_{s}d ψ^{−β/2}), with ψ = 1 + φ_{t}h, in n dimensions",
        ("Broad spatial patterns last longer than local ones.",),
        (Gneiting(),),
        takes=("by",),
    ),
    "regional_time": Preset(
        "temporal process that differs by region",
        "unit, elapsed time and region",
        "$ exp(−φ_{r}|s − t|) in region r",
        ("Persistence differs between regions, which are chosen before the outcomes are seen.",),
        (RegionalExponential(on="time", axis="time"),),
        by="unit",
    ),
    "residual": Preset(
        "independent residual",
        "row",
        "σ^{2} for a row with itself, else 0",
        ("What the other terms leave is independent between rows, with one variance.",),
        (Independent(),),
        takes=("by",),
    ),
}


def preset(name: str, **values: Any) -> Term:
    """Return a named structure on the roles, with any values."""
    return make_term([Spec(name)], [values])


def as_overdispersion(residual: Term) -> Term:
    """Return a residual under the name that it has in a negative binomial model."""
    formula = "Var(count) = μ + kμ^{2}, given the other terms"
    return replace(residual, about=Description("overdispersion", "row", formula, ("One k holds for every count.",)))


def group_intercept(column: str) -> Term:
    """Return an intercept for the levels of a column."""
    return make_term([Spec("group", by=column)])


def with_variance_by_visit(name: str) -> Term:
    """Return the heterogeneous form of a structure by visit."""
    return make_term([Spec(name, options=(("heterogeneous", True),))])


def make_term(specs: Sequence[Spec], values: Sequence[Mapping[str, Any]] = ()) -> Term:
    """Return a structure, or the product of several, with the values that are given to each."""
    if len(specs) == 1:
        return _single(specs[0], _grouping(specs[0]), values[0] if values else {})
    return _product(specs, values or [{}] * len(specs))


def _grouping(spec: Spec) -> Index | None:
    if spec.by is not None:
        return Grouping(spec.by)
    return None if spec.on else PRESETS[spec.name].by


def _single(spec: Spec, by: Index | None, values: Mapping[str, Any]) -> Term:
    known = PRESETS[spec.name]
    if spec.name == "residual":
        # The residual acts within no group, so its ``by`` says where its variance differs.
        scale = _by_level(((Column(spec.by),),), None) if spec.by else known.scale
        return Term((spec,), _describe(spec, values), None, scale, known.kernels, values)
    try:
        kernels = known.kernels
        if spec.on or spec.by:
            kernels = tuple(kernel.indexed(spec.on, by) for kernel in kernels)
        scale = _scale(spec, by)
    except ModelError as error:
        raise ModelError(f"{spec.name} {error.for_command}.") from error
    if spec.name == "compound_symmetry" and spec.by and not spec.on:
        kernels = (Exchangeable(on=row_position(by)),)
    return Term((spec,), _describe(spec, values), by, scale, kernels, values)


def _by_level(on: tuple[Interaction, ...], by: Index | None) -> VarianceByLevel:
    return VarianceByLevel(on="visit").indexed(on, by)


def _scale(spec: Spec, by: Index | None) -> ScaleKernel:
    known = PRESETS[spec.name]
    options: dict[str, Any] = dict(known.options) | dict(spec.options)
    if "variance_by" in options:
        return _by_level((options["variance_by"],), by)
    if options.get("heterogeneous"):
        return _by_level(spec.on, by)
    if isinstance(known.scale, Slopes):
        return replace(known.scale, **options).indexed(spec.on, by)
    return known.scale if known.scale == _ONE_VARIANCE else known.scale.indexed(spec.on, by)


def _product(specs: Sequence[Spec], values: Sequence[Mapping[str, Any]]) -> Term:
    """Multiply structures. They share one grouping and one variance, and each names its values after its index."""
    groupings = {spec.by for spec in specs} - {None}
    if len(groupings) > 1:
        raise ModelError("A product acts within one grouping. Give by once.")
    by: Index | None = next((Grouping(name) for name in groupings if name), None)
    if by is None and all(_grouping(spec) for spec in specs):
        by = _grouping(specs[0])
    factors = [_single(spec, by, {}) for spec in specs]
    if plain := next((factor for factor in factors if not factor.correlated), None):
        raise ModelError(f"{plain.name} cannot be part of a product. Give a grouping with by.")
    varied = [i for i, factor in enumerate(factors) if factor.scale != _ONE_VARIANCE]
    given = [i for i, own in enumerate(values) if {"variance", "matrix"} & own.keys()]
    if len({*varied, *given}) > 1:
        raise ModelError("A product has one variance. Give it in one of its factors.")
    holder = next(iter(varied or given), 0)

    prefixes = [f"{_index_name(spec)}_" for spec in specs]
    if len(set(prefixes)) < len(prefixes):
        raise ModelError("The factors of a product must be on different columns.")
    merged, kernels = dict[str, Any](), list[Kernel]()
    for factor, prefix, own in zip(factors, prefixes, values, strict=True):
        kernels += [replace(kernel, prefix=prefix + kernel.prefix) for kernel in factor.kernels]
        merged |= {key if key == "variance" and not varied else prefix + key: value for key, value in own.items()}
    scale = replace(factors[holder].scale, prefix=prefixes[holder] if varied else "")
    named = tuple(replace(spec, prefix=prefix) for spec, prefix in zip(specs, prefixes, strict=True))
    return Term(named, _describe_product(factors, holder), by, scale, tuple(kernels), merged)


def _index_name(spec: Spec) -> str:
    return "_".join(_plain(one) for one in spec.on) or spec.name


def _plain(interaction: Interaction) -> str:
    first = interaction[0]
    if len(interaction) == 1 and isinstance(first, Column) and not first.reading:
        return first.name
    return interaction_text(interaction)


def _describe(spec: Spec, values: Mapping[str, Any]) -> Description:
    known = PRESETS[spec.name]
    options: dict[str, Any] = dict(known.options) | dict(spec.options)
    title, indexed_by, formula, assumptions = known.title, known.indexed_by, known.formula, known.assumptions
    on = listed("the order of the rows" if one == (INPUT_ROW,) else quoted(_plain(one)) for one in spec.on)
    if spec.name == "group":
        name = quoted(spec.by or "")
        own = (f"All observations of one {name} share one effect, which is independent of the others’.",)
        return Description(f"random intercept for {name}", name, f"τ^{{2}} within one {name}, else 0", own)
    if spec.name == "residual" and spec.by:
        return Description(
            f"residual with a variance for each {quoted(spec.by)}",
            indexed_by,
            "σ_{j}^{2} for a row at level j with itself, else 0",
            ("What the other terms leave is independent between rows.",),
        )
    if spec.name == "slope":
        title, formula, assumptions = _describe_slopes(spec, **options)
    if (smoothness := values.get("smoothness", 0.5)) != 0.5:
        formula = f"$ 2^{{1−ν}} (φd)^{{ν}} K_{{ν}}(φd) / Γ(ν), with ν = {smoothness:g}"
    if spec.on:
        title = f"{title.removesuffix(' on the time grid').removesuffix(' by visit order')} on {on}"
        formula = formula.replace("visit", "level")
        indexed_by = on
        if spec.name != "slope":
            assumptions = (f"Correlation depends only on {on}, in the same way throughout the study.",)
    if spec.by:
        title += f" within each {quoted(spec.by)}"
        indexed_by = f"{quoted(spec.by)} and {indexed_by.removeprefix('unit and ')}"
        assumptions = (*assumptions, f"Different levels of {quoted(spec.by)} are independent.")
    if "variance_by" in options:
        title += f" with a variance for each {quoted(_plain(options['variance_by']))}"
    elif "heterogeneous" in dict(spec.options):
        title = f"{'heterogeneous' if options['heterogeneous'] else 'homogeneous'} {title}"
    varying = "variance_by" in options or options.get("heterogeneous", False)
    return Description(title, indexed_by, _with_variance(formula, varying=varying), assumptions)


def _describe_slopes(spec: Spec, *, intercept: bool, correlated: bool) -> tuple[str, str, tuple[str, ...]]:
    known = PRESETS[spec.name]
    slopes = "slopes" if len(spec.on) > 1 else "slope"
    title = f"random intercept and {slopes}" if intercept else f"random {slopes}"
    if not correlated and (intercept or len(spec.on) > 1):
        title = f"uncorrelated {title}"
    if len(spec.on) > 1:
        formula = "z′Gz̃ for covariates z and z̃, with G " + ("free" if correlated else "diagonal")
    elif intercept:
        formula = known.formula if correlated else "τ_{0}^{2} + τ_{1}^{2}st"
    else:
        formula = "τ_{1}^{2}st"
    own_line = ("Each level has coefficients of its own, drawn from one normal distribution.",)
    return title, formula, own_line if spec.on else known.assumptions


def _with_variance(formula: str, *, varying: bool = False) -> str:
    return formula.replace("$", "τ_{j}τ_{k}" if varying else "τ^{2}")


def _describe_product(factors: list[Term], holder: int) -> Description:
    formulas = [factors[holder].about.formula]
    formulas += [
        f.about.formula.replace("τ^{2}", "1" if f.name == "compound_symmetry" else "").strip() for f in factors
    ]
    del formulas[holder + 1]
    return Description(
        f"product of {listed(f'the {factor.title}' for factor in factors)}",
        listed(factor.about.indexed_by for factor in factors),
        " × ".join(f"[{formula}]" for formula in formulas),
        ("The correlations multiply, so the pattern along each index is the same at every value of the others.",),
    )
