"""Assemble a covariance from supported terms, and take one step down from it. Both keep what the tests need."""

from auditor.model.covariance import Covariance
from auditor.model.kernels.variances import Slopes
from auditor.model.presets import group_intercept, preset, with_variance_by_visit
from auditor.model.terms import Term
from auditor.recommender.needs import Needs
from auditor.recommender.thresholds import NETWORK_TIMES
from auditor.wording import quoted

_ORDER = ("group", "period", "site", "subject", "slope")


class Simplifier:
    """Knows the next simpler form of each term."""

    def __init__(self, needs: Needs, supported: dict[str, Term]) -> None:
        self.needs, self.supported, self.measured = needs, supported, needs.measured
        self.own = self.measured.design.unit_index

    def assemble(self, kept: Covariance, *names: str) -> Covariance:
        """Return some terms, those of the names that are supported, and any that a test needs, coarsest first."""
        terms = {t.label: t for t in kept} | {name: self.supported[name] for name in names if name in self.supported}
        if kept.residual and not kept.find("residual"):
            terms.pop("residual", None)
        if any(term.by_level and term.on_roles for term in terms.values()):
            terms.pop(self.own, None)
            terms.pop("residual", None)
        if self.measured.study.analysis.is_negative_binomial:
            terms.setdefault("residual", self.supported["residual"])
        return Covariance(tuple(sorted(self.needs.completed([*terms.values()]), key=self._rank)))

    def _rank(self, term: Term) -> int:
        if term.is_residual:
            return len(_ORDER) + 2
        if term.is_intercept and term.column and self.measured.design.groupings[term.column].columns:
            return len(_ORDER)
        return _ORDER.index(term.name) if term.name in _ORDER else len(_ORDER) + 1

    def is_needed(self, term: Term) -> bool:
        """Say whether a term is an intercept or a slope that a test needs, and that has no simpler form."""
        return not term.correlated and any(
            self.needs.covers(term, need) and (need.kind == "slope" or term.label == self.needs.term(need).label)
            for need in self.needs
        )

    def simpler(self, model: Covariance, culprit: Term) -> tuple[Covariance, str]:
        """Return the next simpler model where one term is in trouble, and the change in words."""
        rest = model.swap(culprit, None)
        if not (culprit.on_roles or culprit.is_intercept):
            return self._without_general_term(rest, culprit)
        if culprit.by_level or culprit.heterogeneous:
            return self._fewer_by_visit(rest, culprit)
        serial = culprit.by == "unit"
        if culprit.has_slopes:
            return self.assemble(rest, self.own, "residual"), "the random slope"
        repeats, negative_binomial = self.measured.features.repeats, self.measured.study.analysis.is_negative_binomial
        if serial and model.residual and not (repeats and repeats.cells) and not negative_binomial:
            # The process then takes in the noise, and the unit keeps its own level.
            return self.assemble(model.dependence), "the separate measurement error"
        if not serial and culprit.correlated and (site := model.find("site")) and not self.is_needed(site):
            return self.assemble(model.swap(site, None)), "the separate site intercept"
        if culprit.name in ("separable", "nonseparable"):
            time = self.measured.features.time
            if time and not self.measured.design.subject and time.visits_per_unit.median >= NETWORK_TIMES:
                within = "ar1" if time.on_grid else "ou"
                return self.assemble(rest, "period", "site", within), "the dependence on distance"
            return self.assemble(rest, "spatial", "site", "period"), "the change of the spatial effect over time"
        unit = self.own if serial else "site"
        restored = [unit, "residual"] if culprit.correlated else []
        return self.assemble(rest, *restored), f"the {culprit.title}"

    def _without_general_term(self, rest: Covariance, term: Term) -> tuple[Covariance, str]:
        """Put an intercept for its grouping in place of a term on the table's own columns."""
        if term.is_residual:
            return self.assemble(rest, "residual"), "a residual variance that differs between levels"
        holds_intercept = not isinstance(term.scale, Slopes) or term.scale.intercept
        if term.by and holds_intercept and term.by not in rest.groupings:
            intercept = self._intercept(term)
            rest = Covariance((*rest.without(intercept.label), intercept))
        names = ["residual"] if term.correlated and self.measured.study.analysis.family == "gaussian" else []
        change = f"the random slopes within {quoted(term.column)}" if term.has_slopes and term.column else None
        return self.assemble(rest, *names), change or f"the {term.title}"

    def _intercept(self, term: Term) -> Term:
        roles = self.measured.study.roles
        if term.column is None:
            return preset(self.own)
        role = {roles.subject: "subject", roles.site: "site"}.get(term.column)
        return preset(role) if role else group_intercept(term.column)

    def _fewer_by_visit(self, rest: Covariance, term: Term) -> tuple[Covariance, str]:
        time = self.measured.features.time
        visits = time.participation.planned if time and time.participation else 0
        ladder = [
            ("toeplitz", 3, "the separate correlation for each pair of visits"),
            ("ar1", 3, "the separate correlation for each lag"),
        ]
        for name, fewest, change in ladder[{"unstructured": 0, "toeplitz": 1}.get(term.name, 2) :]:
            if name in self.supported and visits >= fewest:
                return self.assemble(Covariance((*rest, with_variance_by_visit(name)))), change
        if term.heterogeneous and "compound_symmetry" in self.supported:
            return self.assemble(
                rest, "compound_symmetry"
            ), "the differences between visits in variance and correlation"
        return self.assemble(rest, self.own, "residual"), f"the {term.title}"
