"""Turn a standard deviation and the usual correlations of a trial into a model."""

import json
import math

import numpy as np
lazy from scipy.optimize import brentq

from auditor.arrays import Floats
from auditor.errors import OptionError
from auditor.loader.binding import statement_of
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column, r_text
from auditor.model.presets import preset
from auditor.model.responses import DEFAULT_MEAN_COUNT, DEFAULT_PREVALENCE, binary_correlation, count_correlation
from auditor.study import Analysis, Study

# The variance of the logistic distribution, which is the residual's on the latent scale.
_LOGISTIC_VARIANCE = math.pi**2 / 3
_LARGEST_LATENT_VARIANCE = 50.0


def with_model_from_correlations(study: Study) -> Study:
    """Return the study with the terms that its correlations imply, unless it has a model."""
    analysis, plan = study.analysis, study.source.plan
    if analysis.model is not None:
        return _with_pilot_given_baseline(study, len(plan.times)) if plan and plan.baseline else study
    return study.with_options(model=model_from_correlations(study)) if analysis.has_correlations else study


def model_from_correlations(study: Study) -> str:
    """Return the terms for a study's standard deviation and correlations.

    With variances s for the site, p for the site at one time, u for the subject and e for the residual,
    ICC = (s + p) / total, CAC = s / (s + p) and IAC = u / (u + e). With a decay per period, s + p and u + e are each
    an AR(1) process (Kasza and others, 2019; Li, 2020).
    """
    analysis, roles, plan = study.analysis, study.roles, study.source.plan
    icc, cac, iac = analysis.icc or 0, 1 if analysis.cac is None else analysis.cac, analysis.iac or 0
    if plan and plan.baseline:
        return _analysis_of_covariance(analysis, len(plan.times))
    cluster = roles.site or (roles.group[0] if len(roles.group) == 1 else None)
    if icc and not cluster:
        raise OptionError(
            '--icc is the correlation within a site. Name the clusters with --site or, in a plan, role = "site".'
        )
    if not roles.time and ((icc and cac < 1) or analysis.decay_per_period):
        raise OptionError("--cac and --decay-per-period need --time.")
    if iac and not roles.subject:
        raise OptionError("--iac needs --subject.")

    s, p, u, e = _variances(analysis, icc, cac, iac)
    period = _text(f"factor({r_text(Column(roles.time or ''))})")
    if analysis.decay_per_period and s and p:
        terms = {f"ar1(on={period}, by={_text(cluster)}, rho={s / (s + p):.12g}, ": s + p}
    else:
        terms = {"site(" if roles.site else f"group({_text(cluster)}, ": s}
        terms[f"group({_text(f'{cluster}:{roles.time}')}, "] = p
    if analysis.decay_per_period and u and e:
        terms[f"ar1(on={period}, by={_text(roles.subject)}, rho={iac:.12g}, "] = u + e
    else:
        terms |= {"subject(": u, "residual(": e or analysis.overdispersion or 0}
    return (
        " + ".join(f"{opening}variance={variance:.12g})" for opening, variance in terms.items() if variance) or "none"
    )


def _text(name: str | None) -> str:
    return json.dumps(name, ensure_ascii=False)


def _variances(analysis: Analysis, icc: float, cac: float, iac: float) -> tuple[float, float, float, float]:
    """Return s, p, u and e. A binary or count outcome has the first three on the scale of the link, and no e."""
    shares = np.array([icc * cac, icc * (1 - cac), (1 - icc) * iac, (1 - icc) * (1 - iac)])
    if analysis.family == "gaussian":
        variances = shares * (analysis.sd or 1) ** 2
    elif analysis.icc_scale == "latent":
        variances = np.append(shares[:3] / shares[3] * _LOGISTIC_VARIANCE, 0)
    else:
        variances = np.append(_latent_variances(analysis, shares[:3]), 0)
    s, p, u, e = variances.tolist()
    return s, p, u, e


def _latent_variances(analysis: Analysis, shares: Floats) -> Floats:
    """Return the s, p and u that give the responses some correlations, at the average of any risks or rates.

    Two responses share s if they are of one site, s + p at one time too, and s + u if they are of one subject.
    """
    declared = float(np.mean(analysis.response_means)) if analysis.response_means else None

    def correlation(covariance: float, total: float) -> float:
        latent = np.array([[total, covariance], [covariance, total]])
        if analysis.family == "binary":
            return float(binary_correlation(latent, declared or analysis.prevalence or DEFAULT_PREVALENCE)[0, 1])
        mean = declared or analysis.mean_count or DEFAULT_MEAN_COUNT
        return float(count_correlation(latent, mean, analysis.overdispersion or 0)[0, 1])

    def covariance(wanted: float, total: float) -> float:
        if not wanted or correlation(total, total) <= wanted:
            return total if wanted else 0.0
        return float(brentq(lambda trial: correlation(trial, total) - wanted, 0, total, xtol=1e-10))

    def parts(total: float) -> Floats:
        s = covariance(shares[0], total)
        return np.array([s, *(covariance(shares[0] + own, total) - s if own else 0 for own in shares[1:])])

    def excess(total: float) -> float:
        # Where the total is too small for some correlation, the parts stop at it, so the shortfall is added.
        return float(parts(total).sum() - total + max(shares[0] + shares[1:].max() - correlation(total, total), 0))

    if not shares.any():
        return shares
    if excess(_LARGEST_LATENT_VARIANCE) > 0:
        raise OptionError(f"No {analysis.family} outcome with this mean can have such high correlations. Lower them.")
    return parts(brentq(excess, 1e-9, _LARGEST_LATENT_VARIANCE, xtol=1e-9))


def _analysis_of_covariance(analysis: Analysis, visits: int) -> str:
    if analysis.icc or analysis.family != "gaussian":
        raise OptionError(
            "A baseline covariate goes with --sd and --iac, for a Gaussian outcome without clusters. Keep the first "
            "visit as an outcome, or give the variances that remain in --model."
        )
    lag = np.abs(np.subtract.outer(np.arange(visits), np.arange(visits)))
    correlations = (analysis.iac or 0.0) ** (lag if analysis.decay_per_period else lag > 0)
    return _given_baseline((analysis.sd or 1) ** 2 * correlations)


def _with_pilot_given_baseline(study: Study, visits: int) -> Study:
    """Condition a pilot matrix on its first visit, where it has a row for that too."""
    terms = (statement_of(study).terms or Covariance(())).terms
    if len(terms) == 1 and terms[0].label == "unstructured" and len(terms[0].values.get("matrix", ())) == visits:
        return study.with_options(model=_given_baseline(np.array(terms[0].values["matrix"])))
    return study


def _given_baseline(matrix: Floats) -> str:
    """Return the model for the covariance of the later visits, given the first."""
    given = matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:]) / matrix[0, 0]
    if len(given) == 1:
        return str(preset("residual", variance=float(given[0, 0])))
    return str(preset("unstructured", matrix=tuple(map(tuple, given.tolist()))))
