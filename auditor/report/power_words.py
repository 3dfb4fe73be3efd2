"""Power and sample size in sentences."""

import math

from auditor.inference.effects import ContrastForecast
from auditor.inference.power_results import PowerBasis, Size, Solution
from auditor.pipeline import Audit
from auditor.recommender.thresholds import TOLERATED_RATE
from auditor.wording import agree, count, degrees_of_freedom, listed, number, percent, power_percent, quoted, sentence

INPUTS = {"sd": "SD", "icc": "ICC", "cac": "CAC", "iac": "IAC", "overdispersion": "Overdispersion"}
# Below this, the degrees of freedom of real fits vary too much for one forecast to stand for them.
_FEWEST_FOR_POWER = 3
_RATIOS = {"binary": "an odds ratio", "count": "a rate ratio"}


def exact_percent(share: float) -> str:
    """Return a declared share in percent, with all its digits.

    Examples
    --------
    >>> exact_percent(0.025)
    '2.5%'
    """
    return f"{number(100 * share, 4)}%"


def level_words(test: PowerBasis, comparisons: int = 1) -> str:
    """Return the test that is assumed."""
    if comparisons > 1:
        return f"an F test at the {exact_percent(test.alpha)} level"
    return f"a {'one' if test.sides == 1 else 'two'}-sided test at the {exact_percent(test.alpha)} level"


def size_words(size: float, audit: Audit) -> str:
    """Return a size on the scale of the link, in the terms that its readers use."""
    if audit.family != "gaussian":
        return f"{_RATIOS[audit.family]} of {number(math.exp(max(min(size, 30), -30)))}"
    return f"{number(size)} standard deviations" if audit.power and audit.power.standardised else number(size)


def _change_words(change: float) -> str:
    if not change:
        return "no trend"
    direction = "decline" if change < 0 else "rise"
    return f"a {direction} of {number(abs(change))}% a year"


def effect_words(contrast: ContrastForecast, audit: Audit) -> str:
    """Return the true effect as it was declared."""
    assert contrast.effect is not None
    declared, sizes = contrast.declared_as, contrast.effect
    if declared and declared.kind == "yearly_change":
        return _change_words(declared.values[0]) + {"binary": " in the odds"}.get(audit.family, "")
    if declared:
        shown = map(exact_percent if declared.kind == "risks" else number, declared.values)
        each = listed((f"{one} under {quoted(level)}" for one, level in zip(shown, declared.levels, strict=True)), 20)
        return f"{declared.kind} of {each}"
    if len(sizes) > 1:
        return f"means of {listed(map(number, sizes), 20)}"
    if not sizes[0]:
        return "no true difference"
    return size_words(sizes[0], audit) if audit.family != "gaussian" else f"an effect of {size_words(sizes[0], audit)}"


def _margin_words(contrast: ContrastForecast, audit: Audit) -> str:
    assert contrast.margin is not None
    declared = contrast.declared_as
    if declared and declared.margin and declared.kind == "yearly_change":
        return _change_words(declared.margin)
    words = size_words(contrast.margin, audit)
    return words if audit.family != "gaussian" else f"a difference of {words}"


def power_sentence(contrast: ContrastForecast, audit: Audit) -> str:
    """Return the power at the declared effect."""
    if not (contrast.effect and audit.power):
        return ""
    effect, test = effect_words(contrast, audit), level_words(audit.power, contrast.comparisons)
    if contrast.power is None:
        return f"The power for {effect} could not be worked out: the design gives no test, or is too large."
    if contrast.margin is None:
        words = f"The design has {power_percent(contrast.power)} power for {effect}, with {test}."
    else:
        words = (
            f"Given {effect}, the design has {power_percent(contrast.power)} power to rule out "
            f"{_margin_words(contrast, audit)} or worse, with {test}."
        )
    if (rate := contrast.false_positive_rate) and rate > TOLERATED_RATE:
        words += f" Do not rely on that: a 5% test in this model would reject {percent(rate)} of true nulls."
    if contrast.df and contrast.df < _FEWEST_FOR_POWER:
        words += f" With {degrees_of_freedom(contrast.df)}, that figure is rough, and real fits may do much better."
    return words


def detectable_words(contrast: ContrastForecast, audit: Audit) -> str | None:
    """Return the smallest effect with the wanted power, in the direction and the terms of the declared one."""
    if not contrast.detectable:
        return None
    null, declared = contrast.margin or 0.0, contrast.declared_as
    away = contrast.effect[0] - null if contrast.effect and len(contrast.effect) == 1 else 1.0
    size = null + math.copysign(contrast.detectable, away)
    if declared and declared.kind == "yearly_change":
        return _change_words(100 * math.expm1(min(size / declared.years_per_unit, 30)))
    if declared and declared.detectable_mean:
        mean = (
            f"risk of {percent(declared.detectable_mean)}"
            if declared.kind == "risks"
            else f"rate of {number(declared.detectable_mean)}"
        )
        return f"{size_words(size, audit)} (a {mean})"
    return size_words(size, audit)


def detectable_sentence(contrast: ContrastForecast, audit: Audit) -> str:
    """Return what the design can detect."""
    if not (audit.power and (size := detectable_words(contrast, audit))):
        return ""
    wanted = exact_percent(audit.power.wanted)
    if contrast.margin is not None:
        return f"For {wanted} power, the truth must be {size} or better."
    pair = " between two levels" if contrast.comparisons > 1 else ""
    test = "" if contrast.effect else f", with {level_words(audit.power)}"
    return f"The smallest effect{pair} with {wanted} power is {size}{test}."


def counted(size: Size, audit: Audit) -> str:
    """Return what a size counts, in the plural."""
    if size.kind == "replicates":
        if audit.roles.site and not audit.roles.subject and all(":" in name for name in audit.roles.groups):
            return "observations in each site" + (" at each time" if audit.time else "")
        return "observations in each cell"
    if size.kind == "times":
        yearly = audit.time and audit.time.unit == "years" and audit.time.span == size.now - 1
        return "years" if yearly else "visit times"
    if size.parent == audit.roles.time and size.parent:
        return f"{_levels_of(size.name, audit)} at each time"
    return _levels_of(size.name, audit) + (f" in each {size.parent.replace(':', ' and ')}" if size.parent else "")


def _levels_of(name: str, audit: Audit) -> str:
    nouns = {audit.roles.subject: "subjects", audit.roles.site: "sites"}
    return nouns.get(name, f"levels of {quoted(name)}")


def column_heads(contrast: ContrastForecast) -> list[str]:
    """Return the heads of the table's columns: counts, effects, or where those are no one number, their multiples."""
    table, effect, null = contrast.table, contrast.effect, contrast.margin or 0.0
    assert table and effect
    if table.columns:
        return [number(value) for value in table.column_values]
    if len(effect) > 1 or contrast.declared_as:
        return [f"× {number(value)}" for value in table.column_values]
    return [number(null + value * (effect[0] - null)) for value in table.column_values]


def column_words(contrast: ContrastForecast, audit: Audit) -> str:
    """Return what varies across the table."""
    assert contrast.table and contrast.effect
    if contrast.table.columns:
        return f"number of {counted(contrast.table.columns, audit)}"
    return "multiple of the effect" if len(contrast.effect) > 1 or contrast.declared_as else "true effect"


def _count_words(solution: Solution, audit: Audit) -> str:
    size = solution.size
    words = f"{solution.count:,} {counted(size, audit)}"
    if solution.count == 1:
        words = "one of the " + counted(size, audit)
    return f"{words} ({solution.count * size.parents:,} in all)" if size.parents > 1 else words


def needed_sentence(contrast: ContrastForecast, audit: Audit) -> str:
    """Return the size that is needed, or why there is none."""
    solution = contrast.solution
    if not (solution and audit.power):
        return ""
    size, wanted = solution.size, exact_percent(audit.power.wanted)
    what = counted(size, audit)
    if solution.enough:
        alike = " of the same size" if size.name == audit.roles.site and audit.roles.subject else ""
        steps = f" The number is a multiple of {size.step}, to keep the allocation." if size.step > 1 else ""
        gives = "as it now has" if solution.count == size.now else f"which would give {power_percent(solution.power)}"
        return f"For {wanted} power it needs {_count_words(solution, audit)}{alike}, {gives}.{steps}"
    if solution.limit:
        cause = f", because more of them do not average out the {solution.limited_by}" if solution.limited_by else ""
        return f"No number of {what} gives {wanted} power. The limit is about {percent(solution.limit)}{cause}."
    if solution.power is None:
        return f"The power could not be worked out for any number of {what}."
    return f"The search stopped at {_count_words(solution, audit)}, with only {power_percent(solution.power)} power."


def power_words(contrast: ContrastForecast, audit: Audit) -> str:
    """Return all that is known of what a contrast can detect."""
    sentences = (power_sentence, needed_sentence, detectable_sentence)
    return " ".join(filter(None, (words(contrast, audit) for words in sentences)))


def basis_words(audit: Audit) -> str:
    """Return the inputs that power rests on, and the scale of each."""
    test = audit.power
    assert test is not None
    per_period = " per period" if test.decay_per_period else ""
    names = {
        "sd": "a total standard deviation of {}",
        "icc": "an intracluster correlation (ICC) of {}",
        "cac": f"a cluster autocorrelation (CAC) of {{}}{per_period}",
        "iac": f"a correlation between a subject’s visits (IAC) of {{}}{per_period}",
        "overdispersion": "a negative binomial overdispersion of {}",
    }
    given = [names[name].format(number(value, 4)) for name, value in test.inputs.items()]
    sentences = []
    if given:
        verb = agree(len(given), "is", "are")
        sentences.append(f"{sentence(listed(given))} {verb} assumed.")
    if test.standardised:
        sentences.append("No standard deviation was given, so effects are in total standard deviations.")
    if test.icc_scale == "latent":
        sentences.append("The correlations are on the latent logistic scale, whose residual variance is π²/3.")
    elif test.icc_scale:
        sentences.append(
            "The correlations are those of the responses themselves, and were converted to variances on the "
            f"{'logit' if audit.family == 'binary' else 'log'} scale."
        )
    if test.given_baseline:
        sentences.append("The model’s variances are those that remain after adjusting for the baseline.")
    for contrast in audit.contrasts:
        declared = contrast.declared_as
        if declared and declared.kind == "risks" and audit.model and contrast.effect and len(contrast.effect) == 1:
            sentences.append(
                "The risks are averages over all units. Within one unit, as the model has it, they mean "
                f"{size_words(contrast.effect[0], audit)}."
            )
        if declared and declared.kind == "yearly_change" and audit.family == "gaussian":
            sentences.append("The outcome is taken to be a natural logarithm, and so are its variances.")
    if test.layouts > 1:
        sentences.append(f"Power is averaged over {count(test.layouts, 'random layout')}.")
    return " ".join(sentences)
