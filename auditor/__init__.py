"""Design Auditor: which covariance structures can a study's design support?"""

import importlib
from typing import TYPE_CHECKING, Any

from auditor.errors import AuditorError, AuditorWarning
from auditor.version import VERSION

if TYPE_CHECKING:
    from auditor.api import Result, audit, example, examples, init
    from auditor.api_planning import compare, suggest
    from auditor.covariance.matrices import covariance_matrix

__version__ = VERSION
__all__ = [
    "AuditorError",
    "AuditorWarning",
    "Result",
    "audit",
    "compare",
    "covariance_matrix",
    "example",
    "examples",
    "init",
    "suggest",
]
_HOMES = {"covariance_matrix": "covariance.matrices", "compare": "api_planning", "suggest": "api_planning"}


def __getattr__(name: str) -> Any:
    # Importing on first use lets the command show help without loading pandas.
    if name not in __all__:
        raise AttributeError(f"module 'auditor' has no attribute {name!r}")
    return getattr(importlib.import_module(f"auditor.{_HOMES.get(name, 'api')}"), name)
