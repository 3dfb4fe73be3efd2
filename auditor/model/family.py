"""The kinds of outcome."""

from typing import Literal

Family = Literal["gaussian", "binary", "count"]
