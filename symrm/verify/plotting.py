"""Pictures of a check."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import sympy
from matplotlib.axes import Axes

from symrm.exact.arrays import Floats
from symrm.laws import Law
from symrm.limits import BrownMeasure
from symrm.verify.report import Report
from symrm.verify.spikes import SpikeClaim
from symrm.verify.transforms import density_on
from symrm.verify.windows import atoms_of, on_atoms

_MOST_DOTS = 1500  # more complex eigenvalues would hide the density under them
_DOTS: dict[str, Any] = {"markersize": 1.5, "alpha": 0.6}  # small and faint, for the same reason
_TAIL = 0.05  # share of the eigenvalues at each end that does not set the range of a picture
_MARGIN = 0.05  # room round a curve, as a share of its extent
_HEADROOM = 1.3  # over the highest bar, for a claimed density that the bars may miss


def plot_report(report: Report, ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(layout="compressed")[1]
    if report.eigenvalues is None or isinstance(report.claim, sympy.Poly | tuple):
        _deviations(report, ax)
    elif isinstance(report.claim, BrownMeasure):
        values = report.eigenvalues.ravel()[: max(_MOST_DOTS, report.eigenvalues.shape[1])]
        report.claim.plot(ax).plot(values.real, values.imag, "k.", **_DOTS)
    else:
        _spectrum(report, report.eigenvalues, ax)
    verdict = "passed" if report.passed else "failed"
    ax.set_title(f"Check {verdict}: {report.trials} trials at n = {report.n}")
    return ax


def _deviations(report: Report, ax: Axes) -> None:
    shown = report.comparisons[::-1]
    lengths = np.minimum([c.deviation for c in shown], 100 * report.threshold)
    ax.barh(range(len(shown)), lengths, tick_label=[c.name for c in shown])
    ax.axvline(report.threshold, color="black", linestyle="--", label="threshold")
    ax.set_xlabel("standard errors beyond the allowance for finite size")
    ax.legend()


def _spectrum(report: Report, rows: Floats, ax: Axes) -> None:
    """Draw bars whose area is the continuous mass; atoms are not bars."""
    claim = report.claim.bulk if isinstance(report.claim, SpikeClaim) else report.claim
    is_law = isinstance(claim, Law)
    atoms = np.array([float(x) for x in claim.atoms()]) if is_law else atoms_of(rows)
    values = rows[~on_atoms(rows, atoms)]
    if is_law:
        claim.plot(ax=ax)
    if not len(values):
        return
    # Outliers and heavy tails are left outside the picture.
    low, left, right, high = np.quantile(values, [0, _TAIL, 1 - _TAIL, 1])
    low, high = max(low, 2 * left - right), min(high, 2 * right - left)
    if isinstance(report.claim, SpikeClaim):
        sampled = report.claim.statistic(rows).evaluate(rows)
        ax.plot(
            sampled, np.zeros_like(sampled), "|", color="0.4", markersize=20, label="in each trial"
        )
        ax.axvline(report.claim.position, color="C1", linestyle="--", label="claimed position")
        ax.autoscale(axis="x")
    counts, edges = np.histogram(values, int(np.clip(np.sqrt(len(values)), 10, 80)), (low, high))
    heights = counts / (rows.size * np.diff(edges))
    top = ax.get_ylim()[1] if is_law else _HEADROOM * heights.max()
    ax.stairs(heights, edges, fill=True, color="0.8", zorder=0, label="eigenvalues")
    if not is_law:
        margin = _MARGIN * (high - low)
        points = np.linspace(low - margin, high + margin, 600)
        ax.plot(points, density_on(report.claim, points), label="claimed density")
        ax.set(xlabel="eigenvalue", ylabel="density")
    ax.set_ylim(0, max(top, (1 + _MARGIN) * np.quantile(heights, 1 - _TAIL)))
    ax.legend()
