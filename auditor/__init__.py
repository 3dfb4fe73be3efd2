"""Design Auditor: which covariance structures can a study's design support?

Start with `audit`. `compare` and `suggest` help to plan a design, and `example` audits a bundled one.
"""

import importlib
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from auditor.api import Result, audit, example, examples, init
    from auditor.api_planning import Compared, Suggested, compare, suggest
    from auditor.inference.effects import ContrastForecast, Effect
    from auditor.keywords import Options
    from auditor.pipeline import Audit
    from auditor.recommender.assessment import Assessment
    from auditor.recommender.candidates import Candidate
    from auditor.recommender.compose import Recommendation
    from auditor.recommender.findings import Finding
    from auditor.recommender.review import Review
    from auditor.worked_matrix import covariance_matrix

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
_HOMES = {
    "api": ("Result", "audit", "example", "examples", "init"),
    "api_planning": ("Compared", "Suggested", "compare", "suggest"),
    "inference.effects": ("ContrastForecast", "Effect"),
    "keywords": ("Options",),
    "pipeline": ("Audit",),
    "recommender.assessment": ("Assessment",),
    "recommender.candidates": ("Candidate",),
    "recommender.compose": ("Recommendation",),
    "recommender.findings": ("Finding",),
    "recommender.review": ("Review",),
    "worked_matrix": ("covariance_matrix",),
}


def __getattr__(name: str) -> Any:
    # Importing on first use lets the command show help in 0.1 s, where loading pandas makes it 0.4.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"auditor.{module}"), name)
    raise AttributeError(f"module 'auditor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
