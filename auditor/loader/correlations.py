"""Turn a standard deviation and the usual correlations of a cluster trial into a model."""

import json

from auditor.errors import OptionError
from auditor.study import Study


def with_model_from_correlations(study: Study) -> Study:
    """Return the study with the terms that its correlations imply, unless it has a model.

    With variances s for the site, p for the site at one time, u for the subject and e for the residual,
    ICC = (s + p) / total, CAC = s / (s + p) and IAC = u / (u + e).
    """
    analysis, roles = study.analysis, study.roles
    if analysis.model is not None or not analysis.has_correlations:
        return study
    if analysis.family != "gaussian":
        raise OptionError(
            "--sd, --icc and --iac are for a Gaussian outcome. Give variances on the scale of the link in --model."
        )
    total, icc, iac = (analysis.sd or 1) ** 2, analysis.icc or 0, analysis.iac or 0
    cac = 1 if analysis.cac is None else analysis.cac
    if icc and not roles.site:
        raise OptionError("--icc is the correlation within a site. Name the clusters with --site.")
    if icc and cac < 1 and not roles.time:
        raise OptionError("--cac needs --time.")
    if iac and not roles.subject:
        raise OptionError("--iac needs --subject.")
    cells = json.dumps(f"{roles.site}:{roles.time}", ensure_ascii=False)
    shares = {
        "site(": icc * cac,
        f"group({cells}, ": icc * (1 - cac),
        "subject(": (1 - icc) * iac,
        "residual(": (1 - icc) * (1 - iac),
    }
    terms = [f"{opening}variance={share * total:.12g})" for opening, share in shares.items() if share]
    return study.with_options(model=" + ".join(terms))
