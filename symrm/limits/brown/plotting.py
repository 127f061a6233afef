"""The picture of a Brown measure."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from symrm.limits.brown.measure import BrownMeasure

_PIXELS = 90  # in each direction
_MARGIN = 0.08
_TAIL = 0.05  # an unbounded measure is shown without this share on each side
_BRIGHTEST = 0.98  # the quantile of the density that gets the last colour, since it may have poles


def plot_measure(measure: BrownMeasure, ax: Axes | None, **style: Any) -> Axes:
    ax = ax or plt.subplots(layout="compressed")[1]
    curves, (atoms, masses) = measure.boundary(), measure.atom_arrays()
    points = np.concatenate([*curves, atoms])
    if not measure.is_bounded:
        draws = measure.typical_points()
        points = np.quantile([draws.real, draws.imag], [_TAIL, 1 - _TAIL], axis=1) @ [1, 1j]
    margin = _MARGIN * (max(np.ptp(points.real), np.ptp(points.imag)) or 1)
    x, y = (
        np.linspace(part.min() - margin, part.max() + margin, _PIXELS)
        for part in (points.real, points.imag)
    )
    if (density := measure.pdf(x + 1j * y[:, None], without_curves=True)).any():
        top = np.quantile(density[(density > 0) & np.isfinite(density)], _BRIGHTEST)
        shown = {"cmap": "Blues", "vmin": 0, "vmax": 1.25 * top, "rasterized": True} | style
        mesh = ax.pcolormesh(
            x, y, np.minimum(density, density[np.isfinite(density)].max()), **shown
        )
        ax.figure.colorbar(mesh, ax=ax, label="density")
    for curve in curves:
        ax.plot(curve.real, curve.imag, color="C0", linewidth=1.2)
    for atom, mass in zip(atoms, masses, strict=True):
        ax.plot(atom.real, atom.imag, "o", color="C3", zorder=3)
        ax.annotate(f"{mass:.3g}", (atom.real, atom.imag), (5, 5), textcoords="offset points")
    ax.set(xlabel="Re z", ylabel="Im z", xlim=x[[0, -1]], ylim=y[[0, -1]], aspect="equal")
    return ax
