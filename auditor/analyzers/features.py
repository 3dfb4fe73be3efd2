"""Run every analyzer that applies."""

from dataclasses import dataclass

from auditor.analyzers.adjacency import Adjacency, adjacency
from auditor.analyzers.distances import Spacing, spacing
from auditor.analyzers.gaps import Visits, find_visits
from auditor.analyzers.maps import Map, layout_map
from auditor.analyzers.nesting import Levels, Relation, factor_levels, relations
from auditor.analyzers.overlap import Overlap, overlap
from auditor.analyzers.repeats import Repeats, repeats
from auditor.analyzers.schedule import Schedule, find_schedule
from auditor.analyzers.timing import Timing, timing
from auditor.design import Design
from auditor.study import Study


@dataclass(frozen=True)
class Counts:
    """``rows`` is all that were read; the last three count distinct values among those kept."""

    rows: int
    rows_excluded: int
    subjects: int | None
    sites: int | None
    times: int | None


@dataclass(frozen=True)
class Features:
    """What the analyzers measured. A part that does not apply is None."""

    counts: Counts
    factors: tuple[Levels, ...]
    relations: tuple[Relation, ...]
    time: Timing | None
    repeats: Repeats | None
    space: Spacing | None
    map: Map | None
    adjacency: Adjacency | None
    overlap: Overlap | None


@dataclass(frozen=True, eq=False)
class Measurements:
    """A design with its measurements, and the working arrays that later steps reuse."""

    design: Design
    study: Study
    features: Features
    visits: Visits | None
    schedule: Schedule | None


def measure(design: Design, study: Study) -> Measurements:
    """Measure a design."""
    clock, site, space = design.clock, design.site, design.space
    show_dates = study.report.identify or not design.subject
    show_labels = study.report.identify or not design.personal_sites
    visits = schedule = site_times = None
    if clock:
        visits = find_visits(design.unit.codes, clock)
        schedule = find_schedule(visits, subjects=bool(design.subject), planned=design.planned)
        if site:
            site_times = find_visits(site.codes, clock) if design.subject else visits
    related = relations(design)
    features = Features(
        counts=Counts(
            rows=design.reading.rows,
            rows_excluded=design.reading.rows - design.rows,
            subjects=design.subject.size if design.subject else None,
            sites=site.size if site else None,
            times=len(clock.values) if clock else None,
        ),
        factors=factor_levels(design, related),
        relations=related,
        time=timing(visits, schedule, show_dates=show_dates) if visits and schedule else None,
        repeats=repeats(design, visits, outcome_hidden=bool(study.roles.outcome or study.source.wide))
        if visits
        else None,
        space=spacing(design, space, show_labels=show_labels) if space else None,
        map=layout_map(design, space, identify=study.report.identify) if space and len(space.locations) > 1 else None,
        adjacency=adjacency(site, design.edges, show_labels=show_labels) if site and design.edges is not None else None,
        overlap=overlap(site_times, space, show_dates=show_dates) if site_times else None,
    )
    return Measurements(design, study, features, visits, schedule)
