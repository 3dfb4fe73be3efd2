"""Tables drawn by a seeded generator that mixes every role, size and kind of request."""

import numpy as np
import pandas as pd

ROWS_PER_UNIT = {"cohort": (3, 20), "network": (8, 400), "clusters": (10, 300), "crossed": (10, 80), "survey": (1, 1)}


def log_uniform(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(max(high, low)))))


def with_times(rng, table, unit, options):
    """Add a time: shared visits, irregular dates, or years."""
    visit = table.groupby(unit).cumcount().to_numpy()
    kind = rng.choice(["visits", "dates", "windows", "years"] if visit.max() < 40 else ["visits", "dates"])
    if kind == "dates":
        entry = rng.integers(700, size=unit.max() + 1)[unit]
        days = entry + pd.Series(rng.integers(1, 90, len(unit))).groupby(unit).cumsum().to_numpy() % 50_000
        table["time"] = pd.Categorical.from_codes(days, pd.date_range("2015-01-01", periods=days.max() + 1).astype(str))
    elif kind == "windows":
        table["time"] = 28 * visit + (visit > 0) * rng.integers(-3, 4, len(unit))
    else:
        table["time"] = visit + (1990 if kind == "years" else 0)
    options["time"] = "time"
    return kind


def with_places(rng, table, place, options):
    axes = ("lon", "lat") if rng.random() < 0.4 else ("x", "y")
    for axis in axes:
        table[axis], options[axis] = rng.uniform(0, 60, place.max() + 1).round(4)[place], axis


def draw(rows, seed):
    """Return a description, a table of about so many rows, and the options that audit it."""
    rng, options, words = np.random.default_rng([rows, seed]), {}, []
    kind = ("cohort", "network", "clusters", "crossed", "cohort", "survey")[seed % 6]
    units = max(rows // log_uniform(rng, *ROWS_PER_UNIT[kind]), 20)
    unit = np.arange(rows) * units // rows
    table = pd.DataFrame({"unit": unit})
    if kind != "survey":
        options["subject" if kind in ("cohort", "crossed") else "site"] = "unit"
    words.append(f"{kind} of {units:,}")
    if kind in ("cohort", "network"):
        words.append(with_times(rng, table, unit, options))
    if kind == "cohort" and rng.random() < 0.75:
        clinics = log_uniform(rng, 6, min(units // 5, 500))
        table["clinic"], options["site"] = unit % clinics, "clinic"
        words.append(f"{clinics} clinics")
        if rng.random() < 0.5:
            with_places(rng, table, unit % clinics, options)
    if kind in ("network", "survey"):
        with_places(rng, table, unit, options)
    if kind == "survey" and rng.random() < 0.5:
        table["time"], options["time"] = rng.integers(2010, 2020, rows), "time"
    if kind == "crossed":
        items = log_uniform(rng, 20, rows // 20)
        table["item"], options["group"] = rng.integers(items, size=rows), "item"
        words.append(f"{items:,} items")
    if kind == "clusters" and rng.random() < 0.6:
        table["time"], options["time"] = rng.integers(6, size=rows), "time"
        table["arm"] = np.where(table["time"] > unit % 5, "new", "usual")
    elif kind != "survey" and rng.random() < 0.7:
        table["arm"] = np.array(["new", "usual"])[rng.integers(2, size=units)[unit]]
    if "arm" in table:
        options |= {"treatment": "arm"} | ({"contrast": "arm"} if rng.random() < 0.5 else {})
    if rng.random() < 0.3:
        table["age"], options["fixed"] = rng.integers(20, 80, units)[unit], "age"
    if (family := rng.choice(["gaussian", "binary", "count"], p=[0.6, 0.2, 0.2])) != "gaussian":
        options["family"] = str(family)
    table["score"] = rng.normal(50, 10, rows).round(1)
    kept = rng.random(rows) > rng.choice([0, 0.1])
    words += [name for name in ("x", "lon", "treatment", "fixed") if name in options] + [options.get("family", "")]
    return ", ".join(filter(None, words)), table[kept], options


def named_shapes():
    """Yield shapes that make forecasting hard, each as a description, a table and options."""
    rng = np.random.default_rng(7)
    for rows in (10**5, 10**6):
        table, options = (
            pd.DataFrame({"unit": np.arange(rows) // 8}),
            {"subject": "unit", "site": "clinic", "time": "time"},
        )
        table["clinic"] = table["unit"] % 400
        table["time"] = pd.Categorical.from_codes(
            rng.integers(1500, size=rows), pd.date_range("2020", periods=1500).astype(str)
        )
        with_places(rng, table, table["clinic"].to_numpy(), options)
        yield f"{rows // 8:,} subjects at 400 located clinics", table, options
    for rows in (2000, 80_000):
        table = pd.DataFrame({"unit": np.arange(rows) // 5, "time": np.arange(rows) % 5})
        table["centre"] = "C" + (table["unit"] % 200).astype(str)
        yield (
            f"a fixed factor of 200 levels, {rows:,} rows",
            table,
            {"subject": "unit", "time": "time", "fixed": "centre"},
        )
    table, options = pd.DataFrame({"unit": np.arange(1_095_000) // 365, "time": np.arange(1_095_000) % 365}), {}
    with_places(rng, table, table["unit"].to_numpy(), options)
    yield "3,000 sites × 365 times", table, options | {"site": "unit", "time": "time"}
