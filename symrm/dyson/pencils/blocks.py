"""The block triangular form of a pencil: the strongly connected components of its entries."""

from collections import defaultdict
from collections.abc import Iterable

from symrm.dyson.pencils.pencil import Pencil


def diagonal_blocks(pencil: Pencil) -> list[list[int]]:
    """Return the rows of each diagonal block, in an order that makes the pencil triangular."""
    links = [position for entries in pencil.matrices for position in entries]
    if all(len(_reached(own)) == pencil.size for own in (links, ((j, i) for i, j in links))):
        return [list(range(pencil.size))]  # as for most densities, which then need no NetworkX
    import networkx

    graph = networkx.DiGraph()
    graph.add_nodes_from(range(pencil.size))
    graph.add_edges_from(links)
    blocks = networkx.condensation(graph)
    return [sorted(blocks.nodes[k]["members"]) for k in networkx.topological_sort(blocks)]


def _reached(links: Iterable[tuple[int, int]]) -> list[int]:
    """Return the rows that these links lead to from the first."""
    following, found = defaultdict(set), [0]
    for i, j in links:
        following[i].add(j)
    for row in found:
        found += following[row].difference(found)
    return found
