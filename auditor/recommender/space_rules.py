"""Which spatial and space-time structures a design supports."""

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import determines, distinct_pairs
from auditor.recommender.design_table import is_network, is_rich_network
from auditor.recommender.rulings import Ruling, allow, inapplicable, refuse
from auditor.recommender.thresholds import FEWEST_LEVELS, FEWEST_LOCATIONS, NETWORK_SITES, NETWORK_TIMES
from auditor.wording import count, percent, quoted, span

SPACE_TIME = ("separable", "nonseparable")


def space_rulings(measured: Measurements, *, confounded: bool) -> list[Ruling]:
    """Judge each structure across sites; ``confounded`` says that periods cover different ground."""
    return [_spatial(measured), _areal(measured), *_space_time(measured, confounded), _regional(measured)]


def _spatial(measured: Measurements) -> Ruling:
    space = measured.features.space
    if not space:
        return inapplicable(("spatial",), "There are no coordinates.")[0]
    if space.locations < FEWEST_LOCATIONS or not space.distances:
        return refuse(
            "spatial", f"{count(space.locations, 'location')} cannot show how correlation falls with distance."
        )
    apart = span(space.distances.min, space.distances.max, space.unit)
    return allow(
        "spatial", f"{count(space.locations, 'location')} give {count(space.distances.count, 'pair')}, {apart} apart."
    )


def _areal(measured: Measurements) -> Ruling:
    graph = measured.features.adjacency
    if not graph:
        return inapplicable(("areal",), "There is no adjacency file.")[0]
    if graph.areas - graph.islands < FEWEST_LEVELS:
        return refuse("areal", f"Only {graph.areas - graph.islands} of the areas with data have a neighbour with data.")
    return allow("areal", f"{count(graph.areas, 'area')} are joined by {count(graph.edges, 'border')}.")


def _space_time(measured: Measurements, confounded: bool) -> list[Ruling]:
    f = measured.features
    if not (f.space and f.overlap and (f.counts.times or 0) > 1):
        return inapplicable(SPACE_TIME, "It needs coordinates and at least two times.")
    if f.space.locations < FEWEST_LOCATIONS:
        return [refuse(name, f"There are fewer than {FEWEST_LOCATIONS} locations.") for name in SPACE_TIME]
    if confounded:
        return [
            refuse(name, "Periods cover different ground, so time cannot be told from place.") for name in SPACE_TIME
        ]
    if is_network(f):
        cells = f"{percent(f.overlap.fill)} of site-time cells are observed"
        product = allow(
            "separable", f"{count(f.overlap.revisited, 'site')} are revisited on shared times, and {cells}."
        )
    elif f.overlap.sites_per_time >= FEWEST_LOCATIONS:
        product = allow(
            "separable", "Few sites return, but the periods cover the same ground, so nearby sites link them."
        )
    else:
        product = refuse("separable", "Too few sites are surveyed at the same times.")
    if is_rich_network(f):
        return [product, allow("nonseparable", "Sites and times are replicated enough to test separability.")]
    need = f"It needs {NETWORK_SITES} sites, revisited about {NETWORK_TIMES} times each on shared times."
    return [product, refuse("nonseparable", need)]


def _regional(measured: Measurements) -> Ruling:
    design, time = measured.design, measured.features.time
    if not (time and time.gaps) or not (design.region or design.space):
        return inapplicable(("regional_time",), "It needs repeated visits, and regions or coordinates.")[0]
    if design.region is None:
        if is_rich_network(measured.features):
            return allow(
                "regional_time",
                "Enough sites are followed. It is judged on two halves of the map; name yours with --region.",
            )
        return refuse("regional_time", "Too few sites are followed for long enough to compare regions.")
    assert measured.visits is not None
    if not determines(design.unit.codes, design.region.codes):
        return refuse("regional_time", f"Some {design.unit_noun}s lie in more than one region.")
    region, unit, _ = distinct_pairs(design.region.codes, design.unit.codes)
    fewest = int(np.bincount(region, measured.visits.per_unit[unit] > 1).min())
    if design.region.size < 2 or fewest < FEWEST_LEVELS:
        return refuse(
            "regional_time", f"It needs two regions or more, each with {FEWEST_LEVELS} revisited {design.unit_noun}s."
        )
    each = f"at least {count(fewest, 'revisited ' + design.unit_noun)}"
    return allow(
        "regional_time", f"Each of the {design.region.size} regions in {quoted(design.region.name)} has {each}."
    )
