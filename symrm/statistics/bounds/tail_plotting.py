"""The picture of a tail: bounds above, the exact curve and simulated points below."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from symrm.statistics.bounds.tails import TailComparison


def plot_comparison(table: TailComparison, ax: Axes | None) -> Axes:
    ax = ax or plt.gca()
    order = np.argsort(table.t)
    for name, values in table.bounds.items():
        if not np.isnan(values).all():
            ax.plot(table.t[order], values[order], "--", label=name.replace("$", r"\$"))
    if table.exact is not None:
        ax.plot(table.t[order], table.exact[order], color="black", label="exact")
    seen = table.simulated > 0
    errors = 2 * table.standard_error[seen]
    ax.errorbar(table.t[seen], table.simulated[seen], errors, fmt=".", label="simulated")
    ax.set_yscale("log", nonpositive="mask")
    ax.set_ylim(top=min(ax.get_ylim()[1], 3))
    ax.set_xlabel("t")
    ax.set_ylabel(f"P({table.quantity} ≥ t)", parse_math=False)
    ax.legend(fontsize="small")
    return ax
