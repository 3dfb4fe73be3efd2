"""How often a model's tests would find what is not there, under a stated truth or with each term that it lacks."""

from collections.abc import Iterator
from dataclasses import dataclass

from auditor.analyzers.strata import Need
from auditor.arrays import Floats, same_groups
from auditor.estimability.layout import THOROUGH
from auditor.inference.effects import EffectForecast
from auditor.inference.misfit import Risk, fit_to_truth
from auditor.model.covariance import Covariance
from auditor.model.expressions import Call, interaction_text
from auditor.model.kernels.spatial import Areal, Gneiting, Matern
from auditor.model.presets import make_term
from auditor.model.terms import Spec, Term
from auditor.recommender.assumed import Decays, at_decays
from auditor.recommender.choice import Choice
from auditor.recommender.thresholds import NOMINAL_RATE, OMITTED_SHARE, TOLERATED_RATE

OVERALL_MEAN = "the overall mean"


@dataclass(frozen=True, eq=False)
class Omission:
    """A term that a model lacks. ``need`` is set where a test needs it, and not only the design's rules."""

    term: Term
    need: Need | None = None


@dataclass(frozen=True, eq=False)
class Scenario:
    """The risk of each term and contrast under one truth: the stated one, or the model with one omission added.

    ``on_subset`` says that the design was too large, so that the risks are those of some of its rows.
    """

    omission: Omission | None
    truth: Covariance
    risks: dict[str, Risk]
    on_subset: bool

    @property
    def cause(self) -> str:
        """What the model lacks, in words."""
        return f"the {self.omission.term.title}" if self.omission else "the stated truth"


class FalsePositives:
    """The scenarios of one model at its assumed values. ``deciding`` names the tests on which its review rests."""

    def __init__(self, choice: Choice, valued: Covariance, decays: Decays, *, with_scenarios: bool) -> None:
        self.choice, self.valued, self.decays = choice, valued, decays
        self.weights = self._weights()
        tested = [interaction_text(term) for term in choice.needs.tested.terms]
        tested += [contrast_key(asked.contrast.text) for asked in choice.questions.contrasts]
        self.deciding = [name for name in dict.fromkeys(tested) if name in self.weights] or list(self.weights)
        self.omissions = list(self._omissions())
        truths: list[tuple[Omission | None, Covariance]] = []
        if with_scenarios and (stated := choice.needs.measured.design.stated.truth):
            truths.append((None, stated.assume(choice.needs.points)))
        elif with_scenarios and choice.forecaster:
            truths += [(omission, self._with(omission, valued)) for omission in self.omissions]
        self.scenarios = [one for omission, truth in truths if (one := self._scenario(omission, valued, truth))]

    @property
    def size_words(self) -> str:
        """How large the variance of an omitted term is taken to be."""
        residual = self.valued.residual and self.choice.needs.measured.study.analysis.family == "gaussian"
        return f"{OMITTED_SHARE:.0%} of the {'residual' if residual else 'model’s'} variance"

    def _weights(self) -> dict[str, Floats]:
        questions = self.choice.questions
        weights = {interaction_text(test.term): test.weights for test in questions.tests if not test.aliased}
        weights = {name: questions.matrix.in_basis(own) for name, own in weights.items()}
        for asked in questions.contrasts:
            if asked.estimable:
                weights[contrast_key(asked.contrast.text)] = questions.matrix.in_basis(asked.independent)
        if not weights and "mean" in (targets := questions.targets()):
            return {OVERALL_MEAN: targets["mean"]}
        return weights

    def _omissions(self) -> Iterator[Omission]:
        """Yield each needed term that the model lacks, then each grouping, process or field that the design has."""
        needs, model, points = self.choice.needs, self.valued, self.choice.needs.points
        needed = {needs.term(need).label for need in needs}
        yield from (Omission(needs.term(need), need) for need in needs if not needs.is_met(need, model))
        supported = {ruling.term.label: ruling.term for ruling in self.choice.by_rule if ruling.supported}

        def within(wanted: Term) -> list[Term]:
            return [term for term in model.dependence if same_groups(points.groups(term.by), points.groups(wanted.by))]

        spatial = model.has(Matern, Areal, Gneiting) or any(term.correlated and term.by is None for term in model)
        for label, term in supported.items():
            grouping = term.is_intercept and term.by != "period" and label not in needed
            if grouping and not (within(term) or (spatial and term.by == "site")):
                yield Omission(term)
        time = needs.measured.features.time
        process = supported.get("ou") if time and time.visits_per_unit.max > 2 else None
        if (
            process
            and not any(term.correlated for term in within(process))
            and not model.find("separable", "nonseparable")
        ):
            yield Omission(process)
        if not spatial and (field := supported.get("areal") or supported.get("spatial")):
            yield Omission(field)

    def _with(self, omission: Omission, model: Covariance) -> Covariance:
        """Return a model with a term added at a share of its residual variance or, lacking that, of its total."""
        needs, forecaster, need = self.choice.needs, self.choice.forecaster, omission.need
        assert forecaster is not None
        engine = forecaster.engine(self.valued, THOROUGH)
        variances, residual = engine.variances(model), model.residual
        if residual and forecaster.outcome.family == "gaussian":
            variances = {one: part for one, part in variances.items() if one.term == residual.label}
        size = OMITTED_SHARE * (sum(variances.values()) or engine.diagonal(model).noise.variance)
        term = at_decays(omission.term, self.decays)
        if need and need.kind == "slope" and need.unit:
            centred = ((Call("scale", (needs.covariate(need),)),),)
            term = make_term([Spec("slope", centred, need.unit.name, (("intercept", False),))])
        return Covariance((*model, term.assume(needs.points, size)))

    def _scenario(self, omission: Omission | None, model: Covariance, truth: Covariance) -> Scenario | None:
        forecaster = self.choice.forecaster
        assert forecaster is not None
        cells = forecaster.cells(Covariance((*model, *truth.dependence)), THOROUGH)
        misfit = fit_to_truth(cells, forecaster.outcome, model, truth, THOROUGH)
        if misfit is None:
            return None
        risks = {name: risk for name, own in self.weights.items() if (risk := misfit.risk(own, NOMINAL_RATE))}
        return Scenario(omission, truth, risks, misfit.engine.method == "upper_bound")

    def rate_without(self, need: Need) -> float | None:
        """Return the rate of a need's first test if the model lacked the term that it has for it."""
        omission = Omission(self.choice.needs.term(need), need)
        if not (self.choice.forecaster and self.valued.find(omission.term.label)) or len(self.valued.terms) < 2:
            return None
        model = self.valued.without(omission.term.label)
        scenario = self._scenario(omission, model, self._with(omission, model))
        risk = scenario and scenario.risks.get(interaction_text(need.terms[0]))
        return risk.rate if risk and risk.rate > TOLERATED_RATE else None

    def rate(self, name: str) -> tuple[float | None, str | None]:
        """Return a test's worst rate and its cause. Without a stated truth it is never below the nominal one."""
        found = [(one.risks[name].rate, one) for one in self.scenarios if name in one.risks]
        expected = 1 if self.choice.needs.measured.design.stated.truth else len(self.omissions)
        rate, worst = max(found, key=lambda pair: pair[0], default=(NOMINAL_RATE, None))
        if worst and (worst.omission is None or round(rate, 3) > NOMINAL_RATE):
            return round(rate, 4), worst.cause
        return (NOMINAL_RATE if len(found) == expected else None), None

    def worst(self, scenario: Scenario) -> tuple[str, Risk] | None:
        """Return the deciding test that fares worst in a scenario."""
        risks = [(name, scenario.risks[name]) for name in self.deciding if name in scenario.risks]
        return max(risks, key=lambda pair: pair[1].rate, default=None)

    def true_freedom(self, scenario: Scenario, name: str) -> float | None:
        """Return the degrees of freedom that a test would have under the true model."""
        forecaster = self.choice.forecaster
        assert forecaster is not None
        engine = forecaster.effects_engine(scenario.truth, THOROUGH)
        return EffectForecast(self.choice.questions, engine, scenario.truth).freedom(self.weights[name])


def contrast_key(text: str) -> str:
    """Return the name of a contrast's test, which differs from that of a term with the same text."""
    return f"the contrast {text}"
