"""Pictures of the estimates: the sample, the population, and the spectrum that it predicts."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symrm.estimators.covariance import Cleaning
from symrm.estimators.denoising import Denoising
from symrm.estimators.fitting import Fit, fit_population
from symrm.estimators.likelihood import SampleSpectrum
from symrm.exact.arrays import Floats
from symrm.statistics.measurements import as_data

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDE = 12  # if the largest eigenvalue is this many medians, the axis is logarithmic
_HEADROOM = 2.6  # the picture's height in tallest bars, which leaves room for the legend
_CURVE_POINTS = 1000


def plot_cleaning(data: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw what `clean_covariance` does to the eigenvalues of the data's covariance.

    The picture has the sample's histogram, the estimated population, the spectrum that it predicts
    for the sample, and the cleaned eigenvalues.

    Parameters
    ----------
    data : array, list or data frame
        One sample in each row.
    ax : matplotlib Axes, optional
        By default the current ones.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> ax = rm.plot_cleaning(np.random.default_rng(0).standard_normal((200, 50)))
    """
    return draw_cleaning(Cleaning(as_data(data)), ax)


def plot_denoising(matrix: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw what `denoise` does to the squared singular values of a matrix.

    The picture has the histogram of the noise's, the population behind them, the spectrum that it
    predicts, and the signals before and after shrinking. All are divided by the longer side.

    Parameters
    ----------
    matrix : array, list or data frame
        A signal of low rank plus noise.
    ax : matplotlib Axes, optional
        By default the current ones.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> ax = rm.plot_denoising(0.3 + np.random.default_rng(0).standard_normal((200, 50)))
    """
    matrix = as_data(matrix, "matrix")
    denoising, length = Denoising(matrix), max(matrix.shape)
    before, after = denoising.singular_values**2 / length, denoising.shrunk**2 / length
    signals = np.argsort(after)[after.size - denoising.rank :]
    noise, ax = np.delete(before, signals), _axes(ax)
    before, after = before[signals], after[signals]
    if noise.size:
        fit = fit_population(SampleSpectrum(noise, noise.size, length - signals.size))
        draw_fit(fit, ax, reach=np.append(before, after[after > 0]))
    for values, marker, label in (before, "v", "signals"), (after, "^", "signals, shrunk"):
        heights, on_axis = np.full(values.size, 0.03), ax.get_xaxis_transform()
        ax.plot(values, heights, marker, transform=on_axis, label=label)
    ax.set_xlabel("scaled squared singular value")
    ax.legend()
    return ax


def draw_cleaning(cleaning: Cleaning, ax: "Axes | None") -> "Axes":
    ax = draw_fit(cleaning.fit, ax)
    cleaned = cleaning.variances[-cleaning.fit.sample.dimension :]
    counts, bins = np.histogram(cleaned, _bins(cleaning.fit)[0])
    ax.stairs(counts, bins, color="C2", label="cleaned")
    ax.set_ylim(top=max(ax.get_ylim()[1], _HEADROOM * counts.max()))
    ax.legend()
    return ax


def draw_fit(fit: Fit, ax: "Axes | None", reach: Any = (), **style: Any) -> "Axes":
    """Draw all as numbers of eigenvalues in a bin, without the zeros. The axis takes in `reach`."""
    ax, (bins, is_logarithmic) = _axes(ax), _bins(fit, reach)
    counts = ax.hist(fit.sample.values, bins.tolist(), color="0.8", label="sample")[0]
    x = (np.geomspace if is_logarithmic else np.linspace)(bins[0], bins[-1], _CURVE_POINTS)
    widths = x * np.log(bins[1] / bins[0]) if is_logarithmic else bins[1] - bins[0]
    ax.plot(x, fit.predicted_density(x) * widths, color="C0", label="predicted for the sample")
    style = {"color": "C3", "label": "estimated population", **style}
    estimated = np.histogram(fit.eigenvalues, bins)[0]
    ax.stairs(estimated, bins, **style)
    # An atom's bar is many times as tall as the sample's, so heights go as square roots.
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
    top = _HEADROOM * max(estimated.max(), np.max(counts))
    ax.set(xlabel="eigenvalue", ylabel="eigenvalues in a bin", ylim=(0, top))
    ax.set_xscale("log" if is_logarithmic else "linear")
    ax.legend()
    return ax


def _bins(fit: Fit, reach: Any = ()) -> tuple[Floats, bool]:
    """Return the bins' ends, and whether they are evenly spaced in the logarithm."""
    values = np.concatenate([fit.sample.values, fit.eigenvalues, reach])
    low, high = values.min() / 1.1, values.max() * 1.1
    count = int(np.clip(2.5 * fit.sample.values.size**0.5, 8, 80))
    is_logarithmic = bool(values.max() > _WIDE * np.median(values))
    return (np.geomspace if is_logarithmic else np.linspace)(low, high, count + 1), is_logarithmic


def _axes(ax: "Axes | None") -> "Axes":
    import matplotlib.pyplot as plt

    return plt.gca() if ax is None else ax
