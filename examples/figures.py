"""Drawing that the examples share."""

import matplotlib.pyplot as plt
import numpy as np


def panels(name, rows, columns, height=2.4):
    """Start a named figure, and return its axes in reading order."""
    size = (max(2.9 * columns, 5.5), height * rows)
    grid = plt.subplots(rows, columns, num=name, figsize=size, layout="constrained")[1]
    return np.ravel(grid)


def histogram(ax, values, title, law=None, bins=40):
    """Draw values as a density, under that of a law. Zeros belong to its atom, and get no bar."""
    values = np.ravel(values)
    shown = values if law is None else values[values != 0]
    counts, edges = np.histogram(shown, bins)
    ax.stairs(counts / np.diff(edges) / values.size, edges, fill=True, alpha=0.5)
    if law is not None:
        law.plot(ax, color="black", lw=1)
    ax.set(xlabel="", ylabel="")
    ax.set_title(title, fontsize=10)
