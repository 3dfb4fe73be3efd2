"""What column names suggest, including the names of CDISC and Darwin Core."""

import re
from functools import lru_cache

SUBJECT_WORDS = [
    "usubjid",
    "subjid",
    "subject",
    "subj",
    "participant",
    "patient",
    "pid",
    "ptid",
    "person",
    "individual",
    "organism",
    "respondent",
    "child",
    "pupil",
    "student",
    "animal",
    "mouse",
    "rat",
    "dog",
    "cow",
    "bird",
    "fish",
    "tree",
    "infant",
    "volunteer",
    "worker",
    "employee",
]
SITE_WORDS = [
    "site",
    "station",
    "location",
    "locality",
    "plot",
    "quadrat",
    "clinic",
    "centre",
    "center",
    "hospital",
    "practice",
    "school",
    "village",
    "county",
    "district",
    "area",
    "zip",
    "tract",
    "pond",
    "lake",
    "trap",
    "sensor",
    "monitor",
    "cluster",
]
GROUP_WORDS = [
    "batch",
    "block",
    "plate",
    "class",
    "classroom",
    "family",
    "household",
    "litter",
    "cage",
    "tank",
    "pen",
    "observer",
    "rater",
    "transect",
]
# A column with one of these words is compared, so it is never a random effect.
_TREATMENT = (
    r"treat\w*|trt\w*|tx|arm|group|grp|cond|conditions?|dose|dosage|drug|diet|therapy|intervention|variety|method"
)
_KEY_WORDS = ("id", "code", "no", "nr", "num", "number", "name", "names", "key", "label", "identifier")

# Names of a time index, by how surely they mean elapsed time.
_TIME_NAMES = (
    r"t|time|times|timestamp|datetime|date|datum|eventdate|adt|adtm|[a-z]{2}dtc|ady|redcapeventname"
    r"|(study|visit|obs|sample|measured)?(days?|weeks?|months?|years?|yr|hours?|minutes?|date|time)",
    r"visit|avisit|avisitn|visitnum|visitdy|wave|period|occasion|session|round|timepoint|cycle|beep",
)
_TIME_WORDS = {
    "time",
    "date",
    "day",
    "days",
    "week",
    "weeks",
    "month",
    "months",
    "year",
    "years",
    "hour",
    "hours",
    "visit",
}
_NOT_AN_INDEX = {
    "birth",
    "dob",
    "death",
    "modified",
    "created",
    "updated",
    "identified",
    "duration",
    "reaction",
    "response",
    "survival",
}

_EAST = r"(utm|coords?|point|pos|site|station)?(x|easting|east)(coord|coordinate|utm|m|km)?|coordsx1|utme"
_NORTH = r"(utm|coords?|point|pos|site|station)?(y|northing|north)(coord|coordinate|utm|m|km)?|coordsx2|utmn"
_AROUND = r"(decimal|site|station|location|gps|start|home)?({})(dd|deg|degrees|wgs84)?"
COORDINATES = {
    "x": _EAST,
    "y": _NORTH,
    "lon": _AROUND.format("lon|long|lng|longitude"),
    "lat": _AROUND.format("lat|latitude"),
}


@lru_cache(maxsize=50_000)
def words(name: str) -> list[str]:
    """Split a name into lower-case words.

    Examples
    --------
    >>> words("decimalLongitude"), words("station_european_code")
    (['decimal', 'longitude'], ['station', 'european', 'code'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def squashed(name: str) -> str:
    """Return a name in lower case, without separators."""
    return "".join(words(name))


def naming_rank(name: str, nouns: list[str]) -> int | None:
    """Return the place of the noun that a column labels, as "patient_id" does and "patient_age" does not."""
    parts, whole = words(name), squashed(name)
    stems = {whole, whole.removeprefix("id"), *(whole.removesuffix(key) for key in _KEY_WORDS)}
    if parts and parts[-1] in _KEY_WORDS:
        stems.update(parts)
    return next((rank for rank, noun in enumerate(nouns) if noun in stems), None)


def names_a_unit(name: str) -> bool:
    """Say whether a name is that of a subject, site or group."""
    return naming_rank(name, [*SUBJECT_WORDS, *SITE_WORDS, *GROUP_WORDS]) is not None


def names_a_key(name: str) -> bool:
    """Say whether a name ends as an identifier's does, as in "id", "nr", "record_id" or "townid"."""
    parts = words(name)
    return bool(parts) and (parts[-1] in ("id", "nr", "identifier") or parts[0] == "id" or parts[-1].endswith("id"))


def names_a_treatment(name: str) -> bool:
    """Say whether a name is that of something that studies compare."""
    return not names_a_key(name) and any(re.fullmatch(_TREATMENT, word) for word in words(name))


def names_a_coordinate(name: str) -> bool:
    """Say whether a name is that of an axis."""
    return any(re.fullmatch(pattern, squashed(name)) for pattern in COORDINATES.values())


def time_rank(name: str) -> int | None:
    """Rank a name as a time: 0 means elapsed time, 1 contains such a word, 2 is a visit number and 3 an age."""
    if _NOT_AN_INDEX.intersection(words(name)):
        return None
    if re.fullmatch(_TIME_NAMES[0], squashed(name)) or re.fullmatch(r"[A-Z]{2}DY", name):
        return 0
    if re.fullmatch(_TIME_NAMES[1], squashed(name)):
        return 2
    if _TIME_WORDS.intersection(words(name)):
        return 1
    if words(name)[:1] == ["age"] or re.fullmatch(r"age\d", name):
        return 3
    return None


def could_index(name: str) -> bool:
    """Say whether nothing in a name rules it out as a time index."""
    return not _NOT_AN_INDEX.intersection(words(name))
