"""The nesting diagram."""

from matplotlib.figure import Figure

from auditor.analyzers.nesting import Levels, Relation
from auditor.recommender.skeleton import Stratum
from auditor.report.figures.canvas import BLUE, GREY, ORANGE, WIDTH, Drawing
from auditor.wording import count, listed

MOST_BOXES = 8


def nesting(
    factors: list[Levels], relations: tuple[Relation, ...], strata: list[Stratum], rows: int, by_row: list[str]
) -> Drawing:
    """Draw each factor or stratum above those nested in it, with the rows, which test ``by_row``, at the bottom."""
    sizes = {factor.column: factor.levels for factor in factors} | {one.name: one.levels for one in strata}
    tests, names = {one.name: one.tests for one in strata}, list(sizes)
    parents = {name: {r.b for r in relations if r.a == name and r.relation == "nested"} for name in names}
    for one in strata:
        parents[one.name].update(name for name in one.within if name in sizes)
        for name in sizes.keys() & one.contains:
            parents[name].add(one.name)
    parents = _ancestors(parents)
    depth: dict[str, int] = {}
    for name in sorted(names, key=lambda name: len(parents[name])):
        depth[name] = max((depth[parent] + 1 for parent in parents[name]), default=0)
    bottom = max(depth.values()) + 1
    tiers = [[name for name in names if depth[name] == level] for level in range(bottom)]
    place = {name: ((i + 0.5) / len(tier), -level) for level, tier in enumerate(tiers) for i, name in enumerate(tier)}
    across = max(map(len, tiers))

    width = 2 * WIDTH if across > 2 else WIDTH
    tier_height = 0.78 if strata else 0.62
    axes = Figure((width, tier_height * (bottom + 1))).add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, 1), ylim=(-bottom - 0.4, 0.45))
    axes.set_axis_off()
    for name in names:
        direct = parents[name] - {older for parent in parents[name] for older in parents[parent]}
        ends = [place[parent] for parent in sorted(direct)] + (
            [] if any(name in own for own in parents.values()) else [(0.5, -bottom)]
        )
        for end in ends:
            axes.plot(*zip(place[name], end, strict=True), color=GREY, linewidth=0.8)
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": BLUE, "linewidth": 0.8}
    room = 40 if across == 1 else 20
    for name, size in sizes.items():
        lines = [name, count(size, "level"), *(f"tests {term}" for term in tests.get(name, ())[:1])]
        label = "\n".join(line if len(line) <= room else f"{line[: room - 1]}…" for line in lines)
        axes.text(
            *place[name], label, ha="center", va="center", bbox=box | ({"edgecolor": ORANGE} if name in tests else {})
        )
    last = [count(rows, "row"), *(f"test {term[:40]}" for term in by_row[:1])]
    axes.text(0.5, -bottom, "\n".join(last), ha="center", va="center", bbox=box | {"edgecolor": GREY})
    nested = listed(f"{name} within {listed(sorted(own))}" for name, own in parents.items() if own)
    caption = (
        "A line leads down from a factor to what is nested in it. Factors that no downward path joins are "
        "crossed or equivalent."
    )
    return Drawing(axes, f"Nesting diagram: {nested or 'no factor is nested in another'}.", caption)


def _ancestors(parents: dict[str, set[str]]) -> dict[str, set[str]]:
    """Return all that each box is nested in, directly or not. Of two that contain each other, neither is above."""
    above = {name: own & parents.keys() for name, own in parents.items()}
    for middle in above:
        for own in above.values():
            if middle in own:
                own |= above[middle]
    return {name: {other for other in own if name not in above[other]} for name, own in above.items()}
