"""Which random intercepts, and whether a residual, a design supports."""

from auditor.analyzers.features import Features, Measurements
from auditor.analyzers.nesting import Levels
from auditor.arrays import determines
from auditor.design import Factor
from auditor.model.expressions import columns_in, is_call
from auditor.model.functions import FACTORS
from auditor.model.mean import Mean
from auditor.model.presets import group_intercept, preset
from auditor.recommender.rulings import Ruling, allow, inapplicable, refuse
from auditor.recommender.thresholds import FEWEST_LEVELS
from auditor.wording import agree, count, number, quoted


def grouping_rulings(measured: Measurements) -> list[Ruling]:
    """Judge an intercept for the subject, the site, each group and the period."""
    rulings = [_intercept(measured, factor) for factor in measured.features.factors]
    for role in ("subject", "site"):
        if not any(factor.role == role for factor in measured.features.factors):
            rulings += inapplicable((role,), f"There is no {role} column.")
    return [*rulings, _period(measured)]


def _intercept(measured: Measurements, factor: Levels) -> Ruling:
    term = group_intercept(factor.column) if factor.role == "group" else preset(factor.role)
    noun = "level" if factor.role == "group" else factor.role
    if objection := _objection(measured, factor, noun):
        return Ruling(term, False, objection)
    rows = factor.rows
    each = count(rows.min, "row") if rows.min == rows.max else f"{rows.min:,} to {rows.max:,} rows"
    named = f" of {quoted(factor.column)}" if factor.role == "group" else ""
    if carries_treatment(factor) and factor.levels < FEWEST_LEVELS:
        return Ruling(
            term, True, f"The treatment is given to whole {noun}s{named}, so they are its replicates.", required=True
        )
    return Ruling(
        term, True, f"{count(factor.levels, noun)}{named} have {each} each.", required=carries_treatment(factor)
    )


def carries_treatment(factor: Levels) -> bool:
    """Say whether the treatment is given to whole levels, at least two in each arm."""
    return (factor.per_arm or 0) > 1


def fixed_columns(measured: Measurements) -> set[str]:
    """Return the columns that are fixed effects by their role, or factors of a stated mean in their own right."""
    roles, design = measured.study.roles, measured.design
    fixed = {*roles.treatment, *roles.fixed}
    for variable in (term[0] for term in (design.stated.mean or Mean()).terms if len(term) == 1):
        columns = columns_in(variable)
        if len(columns) == 1 and (
            is_call(variable, *FACTORS) or isinstance(design.variables.get(columns[0].name), Factor)
        ):
            fixed.add(columns[0].name)
    return fixed


def renumbered(features: Features) -> set[str]:
    """Return the factors whose labels restart, where another column names their real levels."""
    pairs = [set(factor.combines) for factor in features.factors]
    levels = {factor.column: factor.levels for factor in features.factors}
    return {min(r.a, r.b, key=levels.__getitem__) for r in features.relations if r.restarting and {r.a, r.b} in pairs}


def _objection(measured: Measurements, factor: Levels, noun: str) -> str | None:
    study, features = measured.study, measured.features
    if factor.column in fixed_columns(measured):
        return "It is declared as a fixed effect."
    if not factor.replicated:
        if study.analysis.family == "gaussian":
            return f"Each {noun} has one row, so its variance cannot be told from the residual’s."
        return f"Each {noun} has one row, so it would be an observation-level effect; see the residual."
    if factor.role == "group" and features.time and "visit" in factor.column.lower():
        return "It labels the visits, which belong among the fixed effects."
    if factor.levels < FEWEST_LEVELS and factor.column in renumbered(features):
        return "Its few labels recur within another factor, and another column names the combinations."
    if factor.levels < FEWEST_LEVELS and not carries_treatment(factor):
        verb = agree(factor.levels, "is", "are")
        return f"{count(factor.levels, noun)} {verb} too few for a variance" + (
            "; use fixed effects." if factor.levels > 1 else "."
        )
    if factor.per_arm == 1 and measured.design.treatment and factor.levels == measured.design.treatment.size:
        return f"Each arm has one {noun}, so the treatment absorbs it."
    design = measured.design
    unnamed = factor.role == "site" and not design.named_sites
    if (
        unnamed
        and design.subject
        and design.site
        and design.subject.size == factor.levels
        and determines(design.subject.codes, design.site.codes)
    ):
        return "Each subject has a location of its own, so this is the subject intercept."
    if twin := _earlier_twin(features, factor):
        return f"It groups the rows exactly as {quoted(twin)} does, and one grouping has one variance."
    if factor.is_time and factor.role == "group":
        return "It only renames the time points; see the period effect."
    return None


def _earlier_twin(features: Features, factor: Levels) -> str | None:
    order = [other.column for other in features.factors]
    twins = {
        r.a if r.b == factor.column else r.b
        for r in features.relations
        if r.relation == "equivalent" and factor.column in (r.a, r.b)
    }
    return next((name for name in order[: order.index(factor.column)] if name in twins), None)


def _period(measured: Measurements) -> Ruling:
    time, times = measured.features.time, measured.features.counts.times
    if not (time and times):
        return inapplicable(("period",), "There is no time column.")[0]
    if time.visits < 2 * times:
        return Ruling(preset("period"), False, "Few units share a time point.", applies=False)
    if measured.design.subject and time.schedule in ("windowed", "irregular"):
        return Ruling(preset("period"), False, "Subjects keep to times of their own.", applies=False)
    if times < FEWEST_LEVELS:
        return refuse("period", f"With {count(times, 'time point')}, use fixed effects of time.")
    sharing = number(time.visits / times, 2)
    return allow("period", f"About {sharing} {measured.design.unit_noun}s share each of {times:,} time points.")


def residual_ruling(measured: Measurements) -> Ruling:
    """Judge observation-level variation, which depends on the family."""
    study, repeats = measured.study, measured.features.repeats
    if study.analysis.family == "binary":
        if measured.design.size and measured.design.size.values.max() > 1:
            return allow("residual", "Binomial totals leave room for an observation-level effect.")
        return refuse("residual", "A single binary response cannot show extra variation of its own.")
    if study.analysis.family == "count":
        return allow("residual", "An observation-level effect allows for more than Poisson variation.")
    if repeats and repeats.cells:
        return allow("residual", "Rows that share a time share every latent value, so only a residual sets them apart.")
    return allow("residual", "It holds measurement error. By itself it is the independence model.")
