"""The picture of a Hasse diagram, with each partition drawn in its node."""

from collections import Counter
from statistics import fmean
from typing import TYPE_CHECKING

from symrm.combinatorics.lattices.drawing import strokes
from symrm.combinatorics.lattices.partition import Partition
from symrm.exact.size_limits import Limit

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

DRAWN = Limit("lattice_drawing", 500, "number of partitions in the picture of a lattice")

_HALF_WIDTH, _HALF_HEIGHT = 0.27, 0.09  # of a node; nodes and rows stand 1 apart


def figure_size(lattice: "networkx.DiGraph") -> tuple[float, float]:
    """Return a width and a height in inches that leave each node readable."""
    rows = Counter(rank for _, rank in lattice.nodes(data="rank"))
    return min(max(0.8 * max(rows.values(), default=1), 3), 36), 1.3 * max(len(rows), 1)


def plot_lattice(lattice: "networkx.DiGraph", ax: "Axes | None") -> "Axes":
    DRAWN.require(len(lattice), "Draw a subgraph instead.")
    import matplotlib.pyplot as plt
    from matplotlib.collections import LineCollection, PolyCollection

    ranks = dict(lattice.nodes(data="rank"))
    rows = [[p for p in ranks if ranks[p] == rank] for rank in sorted(set(ranks.values()))]
    places: dict[Partition, tuple[float, int]] = {}
    for y, row in enumerate(rows):
        # Each node stands over the middle of those that it covers, which untangles the edges.
        covered = {p: [places[q][0] for q in lattice.pred[p] if q in places] for p in row}
        row.sort(key={p: fmean(xs or [0]) for p, xs in covered.items()}.__getitem__)
        places |= {p: (index - (len(row) - 1) / 2, y) for index, p in enumerate(row)}

    gap = 1.5 * _HALF_HEIGHT
    edges = [
        [(places[lower][0], places[lower][1] + gap), (places[upper][0], places[upper][1] - gap)]
        for lower, upper in lattice.edges
    ]
    figures = [line for p, place in places.items() for line in _figure(p, *place)]
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    tiles = [
        [(x + i * 1.4 * _HALF_WIDTH, y + j * gap) for i, j in corners] for x, y in places.values()
    ]
    width = max(map(len, rows), default=1)
    if ax is None:
        _, ax = plt.subplots(figsize=figure_size(lattice), layout="constrained")
    ax.add_collection(PolyCollection(tiles, facecolors="#e8eef6"))
    ax.add_collection(LineCollection(edges, colors="0.7", linewidths=0.6))
    ax.add_collection(LineCollection(figures, colors="black", linewidths=1.2))
    ax.set(xlim=(-width / 2 - 0.1, width / 2 + 0.1), ylim=(-0.3, max(len(rows), 1) - 0.7))
    ax.set_axis_off()
    return ax


def _figure(partition: Partition, x: float, y: float) -> list[list[tuple[float, float]]]:
    lines = list(strokes(partition.blocks))
    middle = (partition.n + 1) / 2
    across = _HALF_WIDTH / max(middle - 1, 1)
    down = 2 * _HALF_HEIGHT / max((depth for line in lines for _, depth in line), default=1)
    return [
        [
            (x + (element - middle) * across, y + _HALF_HEIGHT - depth * down)
            for element, depth in line
        ]
        for line in lines
    ]
