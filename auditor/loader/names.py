"""What column names suggest, including the names of CDISC and Darwin Core."""

import re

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
_KEY_WORDS = ("id", "code", "no", "nr", "num", "number", "name", "names", "key", "label")

# Names of a time index, by how surely they mean elapsed time.
_TIME_NAMES = (
    r"t|time|times|timestamp|datetime|date|datum|eventdate|adt|adtm|[a-z]{2}dtc|ady|(?!visit)[a-z]{2}dy"
    r"|(study|visit|obs|sample|measured)?(days?|weeks?|months?|years?|yr|hours?|minutes?|date|time)",
    r"visit|avisit|avisitn|visitnum|visitdy|wave|period|occasion|session|round|timepoint|cycle",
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
_AROUND = r"(decimal|site|station|gps|start|home)?({})(dd|deg|degrees|wgs84)?"
COORDINATES = {
    "x": _EAST,
    "y": _NORTH,
    "lon": _AROUND.format("lon|long|lng|longitude"),
    "lat": _AROUND.format("lat|latitude"),
}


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
    for rank, noun in enumerate(nouns):
        keyed = noun in parts and parts[-1] in _KEY_WORDS
        if keyed or whole in (noun, f"id{noun}", *(noun + key for key in _KEY_WORDS)):
            return rank
    return None


def time_rank(name: str) -> int | None:
    """Return 0 for a name that means elapsed time, 1 for one that contains such a word, 2 for a visit number."""
    if _NOT_AN_INDEX.intersection(words(name)):
        return None
    if re.fullmatch(_TIME_NAMES[0], squashed(name)):
        return 0
    if re.fullmatch(_TIME_NAMES[1], squashed(name)):
        return 2
    return 1 if _TIME_WORDS.intersection(words(name)) else 3 if squashed(name) == "age" else None


def could_index(name: str) -> bool:
    """Say whether nothing in a name rules it out as a time index."""
    return not _NOT_AN_INDEX.intersection(words(name))
