"""Design Auditor: which covariance structures can a study's design support?

Start with `audit`. `compare` and `suggest` help to plan a design, and `example` audits a bundled one.
"""

# Lazy imports let the command show help without loading pandas.
from auditor.errors import (
    AuditorError,
    AuditorWarning,
    InputError,
    MissingExtraError,
    ModelError,
    OptionError,
    OutputError,
)
from auditor.version import VERSION
lazy from auditor.api import Result, audit, example, examples, init
lazy from auditor.api_planning import Compared, Suggested, compare, suggest
lazy from auditor.inference.effects import ContrastForecast, Effect
lazy from auditor.keywords import Options
lazy from auditor.pipeline import Audit
lazy from auditor.recommender.assessment import Assessment
lazy from auditor.recommender.candidates import Candidate
lazy from auditor.recommender.compose import Recommendation
lazy from auditor.recommender.findings import Finding
lazy from auditor.recommender.review import Review
lazy from auditor.worked_matrix import covariance_matrix

__version__ = VERSION
__all__ = [
    "Assessment",
    "Audit",
    "AuditorError",
    "AuditorWarning",
    "Candidate",
    "Compared",
    "ContrastForecast",
    "Effect",
    "Finding",
    "InputError",
    "MissingExtraError",
    "ModelError",
    "OptionError",
    "Options",
    "OutputError",
    "Recommendation",
    "Result",
    "Review",
    "Suggested",
    "audit",
    "compare",
    "covariance_matrix",
    "example",
    "examples",
    "init",
    "suggest",
]
