"""A NetworkX graph of partitions that draws itself. Import this module only when it is needed."""

from typing import TYPE_CHECKING

import networkx

from symrm.combinatorics.lattices.plotting import plot_lattice

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HasseDiagram(networkx.DiGraph):
    """The covering relations among some partitions, from finer to coarser."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each partition in the row of its rank; a subgraph draws an interval."""
        return plot_lattice(self, ax)

    def __repr__(self) -> str:
        return f"<HasseDiagram of {len(self)} partitions and {self.number_of_edges()} edges>"
