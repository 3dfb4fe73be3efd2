"""Turn the seconds that statistical packages store into dates, or into hours and minutes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.arrays import Floats
from auditor.loader.table import Column, clock_text

# About 3,000 years. A number farther than this from its origin is a code for missing, and no time.
_FARTHEST_SECONDS = 1e11


def _plausible(seconds: Floats) -> Floats:
    return np.where(np.abs(seconds) < _FARTHEST_SECONDS, seconds, np.nan)


def as_dates(column: Column, seconds: Floats, origin: str, zone: str | None = None) -> Column:
    """Return a column whose distinct values are some seconds after a date, in UTC if a time zone is given."""
    since = np.rint(_plausible(seconds) * 1000).astype("timedelta64[ms]")
    dates = pd.DatetimeIndex(np.datetime64(origin, "us") + since)
    return replace(column, values=dates.tz_localize("UTC").tz_convert(zone) if zone else dates, value_labels={})


def as_clock(column: Column, seconds: Floats) -> Column:
    """Return a column of durations or times of day, as they would be typed."""
    text = ["" if np.isnan(value) else clock_text(value) for value in _plausible(seconds).tolist()]
    return replace(column, values=pd.Index(text, dtype="string[pyarrow]"), value_labels={})
