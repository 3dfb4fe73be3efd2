"""Which random intercepts, and whether a residual, a design supports."""

from auditor.analyzers.features import Features, Measurements
from auditor.analyzers.nesting import Levels
from auditor.arrays import determines
from auditor.design import Factor
from auditor.model.expressions import columns_in, is_call
from auditor.model.functions import FACTORS
from auditor.model.mean import Mean
from auditor.model.presets import as_overdispersion, preset
from auditor.recommender.groupings import columns_of
from auditor.recommender.needs import intercept_for
from auditor.recommender.rulings import Ruling, allow, inapplicable, refuse
from auditor.recommender.thresholds import FEWEST_LEVELS
from auditor.wording import count, number, quoted


def grouping_rulings(measured: Measurements) -> list[Ruling]:
    """Judge an intercept for the subject, the site, each group and the period."""
    rulings = [_intercept(measured, factor) for factor in measured.features.factors]
    for role in ("subject", "site"):
        if not any(factor.role == role for factor in measured.features.factors):
            rulings += inapplicable((role,), f"There is no {role} column.")
    return [*rulings, _period(measured)]


def _intercept(measured: Measurements, factor: Levels) -> Ruling:
    own = next((group for group in measured.design.groups if group.name == factor.column), None)
    term = intercept_for(measured.design, own) if own and factor.role == "group" else preset(factor.role)
    noun = "level" if factor.role == "group" else factor.role
    if objection := _objection(measured, factor, noun):
        return Ruling(term, False, objection)
    rows = factor.rows
    each = count(rows.min, "row") if rows.min == rows.max else f"{rows.min:,} to {rows.max:,} rows"
    named = f" of {quoted(factor.column)}" if factor.role == "group" else ""
    if own and own.ungrouped:
        return Ruling(term, True, f"{quoted(own.name)} is blank in a whole arm, so it groups only the other rows.")
    return Ruling(term, True, f"{count(factor.levels, noun)}{named} have {each} each.")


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


def fixed_blocks(measured: Measurements) -> list[str]:
    """Return the groupings with few levels that the default mean takes in, since they absorb no other effect."""
    design, features, roles = measured.design, measured.features, measured.study.roles
    if design.stated.mean:
        return []
    stated = {name for term in design.stated.covariance or () if term.by for name in columns_of(measured, term.by)}
    others = [design.variables[name].codes for name in (*roles.treatment, *roles.fixed)]
    others += [design.clock.codes] if design.clock and len(design.clock.values) > 1 else []
    replicated = {
        factor.column for factor in features.factors if factor.replicated and not _labels_visits(measured, factor)
    }
    blocks = []
    for factor in sorted(design.factors, key=lambda factor: factor.size):
        free = factor.name in replicated - stated - renumbered(features) and factor.name in design.variables
        if free and 1 < factor.size < FEWEST_LEVELS and not any(determines(factor.codes, codes) for codes in others):
            blocks.append(factor.name)
            others.append(factor.codes)
    return blocks


def _labels_visits(measured: Measurements, factor: Levels) -> bool:
    return bool(factor.role == "group" and measured.features.time and "visit" in factor.column.lower())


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
    if _labels_visits(measured, factor):
        return "It labels the visits, which belong among the fixed effects."
    if factor.levels < FEWEST_LEVELS and factor.column in renumbered(features):
        return "Its few labels recur within another factor, and another column names the combinations."
    if factor.levels < 2:
        return f"One {noun} is too few for a variance."
    if factor.column in fixed_blocks(measured):
        return f"{count(factor.levels, noun)} are too few for a variance, so they are fixed effects in the mean."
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
    if (time.visits if measured.design.unit.name else measured.design.rows) < 2 * times:
        return Ruling(preset("period"), False, "Few units share a time point.", applies=False)
    if measured.design.subject and time.schedule in ("windowed", "irregular"):
        return Ruling(preset("period"), False, "Subjects keep to times of their own.", applies=False)
    if times < FEWEST_LEVELS:
        return refuse("period", f"With {count(times, 'time point')}, use fixed effects of time.")
    design = measured.design
    sharing, noun = (time.visits, design.unit_noun) if design.unit.name else (design.rows, "row")
    return allow("period", f"About {number(sharing / times, 2)} {noun}s share each of {times:,} time points.")


def residual_ruling(measured: Measurements) -> Ruling:
    """Judge observation-level variation, which depends on the family."""
    study, repeats = measured.study, measured.features.repeats
    if study.analysis.family == "binary":
        if measured.design.size and measured.design.size.values.max() > 1:
            return allow("residual", "Binomial totals leave room for an observation-level effect.")
        return refuse("residual", "A single binary response cannot show extra variation of its own.")
    if study.analysis.overdispersion == 0:
        return refuse("residual", "The counts are declared to have no overdispersion.")
    if study.analysis.is_negative_binomial:
        values = {"variance": k} if (k := study.analysis.overdispersion) else {}
        return Ruling(
            as_overdispersion(preset("residual", **values)), True, "The negative binomial allows for overdispersion."
        )
    if study.analysis.family == "count":
        return allow("residual", "An observation-level effect allows for more than Poisson variation.")
    if repeats and repeats.cells:
        return allow("residual", "Rows that share a time share every latent value, so only a residual sets them apart.")
    return allow("residual", "It holds measurement error. By itself it is the independence model.")
