"""mmrm: a Gaussian outcome with one covariance matrix for each subject, and no other random term."""

from auditor.covariance.model import Model
from auditor.fitters.job import BY_VISIT, EXPONENTIAL, Code, Job, require
from auditor.fitters.r_formula import by_visit, formula

_STRUCTURES = {"unstructured": "us", "toeplitz": "toep", "compound_symmetry": "cs", "ar1": "ar1", "ar1_visit": "ar1"}


def write(job: Job, model: Model) -> Code:
    """Return an ``mmrm`` fit, with Kenward–Roger degrees of freedom."""
    require(job.family == "gaussian", "fits only Gaussian outcomes")
    term = model.find(*BY_VISIT, *EXPONENTIAL)
    require(term and len(model.terms) == 1, "takes one covariance within units and no other term")
    assert term is not None
    require(not job.tied(term), "stops on rows that share a time")
    require(term.name not in BY_VISIT or "visit" in job.points.columns, f"needs a shared schedule for the {term.title}")
    level, estimates = job.level(term), by_visit(term, "v")
    if term.name == "ou":
        lines, covariance, step = ["d$lag <- d$elapsed / time_scale"], f"sp_exp(lag | {level})", "time_scale"
    else:
        step = f"{job.points.step:.12g}" if term.name == "ar1" else "1"
        index = f"round(d$grid / {step})" if term.name == "ar1" else "d$visit_order"
        lines = [f"d$step <- factor({index}, levels = 0:max({index}))"] if term.name in EXPONENTIAL else []
        varying = "h" if term.heterogeneous and term.name != "unstructured" else ""
        covariance = f"{_STRUCTURES[term.name]}{varying}({'step' if lines else 'visit'} | {level})"
    if term.name in EXPONENTIAL:
        estimates[f"{term.name}.decay"] = f"-log({estimates.pop(f'{term.name}.correlation')}) / {step}"
    # Without the linear form, the adjustment depends on how mmrm codes its parameters, and can shrink the errors.
    control = 'mmrm_control(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear", drop_visit_levels = FALSE)'
    return Code(
        [
            *lines,
            f"fit <- mmrm({formula(job, model, [covariance])},\n  data = d, control = {control})",
            "v <- VarCorr(fit)",
        ],
        estimates,
    )
