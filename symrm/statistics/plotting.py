"""Pictures of Tracy–Widom laws and of the signals in a spectrum."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symrm.laws.plotting import density_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symrm.statistics.detection import FoundSpikes
    from symrm.statistics.tracy_widom import TracyWidom

_FAR = 4  # outliers beyond this multiple of the edge go on a logarithmic part of the axis
_MOST_LABELS = 6


def _axes(ax: "Axes | None") -> "Axes":
    import matplotlib.pyplot as plt

    return plt.gca() if ax is None else ax


def plot_tracy_widom(law: "TracyWidom", ax: "Axes | None", **style: Any) -> "Axes":
    x = np.linspace(law.ppf(1e-5), law.ppf(1 - 1e-4), 300)
    ax = _axes(ax)
    ax.plot(x, law.pdf(x), **{"label": f"Tracy–Widom, β = {law.beta}", **style})
    ax.set_xlabel(ax.get_xlabel() or "largest eigenvalue")
    ax.set_ylabel(ax.get_ylabel() or "density")
    return ax


def plot_found_spikes(found: "FoundSpikes", ax: "Axes | None") -> "Axes":
    ax, law, scale = _axes(ax), found._bulk_law, found._bulk_scale
    x, density, top = density_curve(law)
    # Bars and curve both show the non-zero eigenvalues alone.
    height = 1 / (scale * (1 - float(law.atoms().get(0, 0))))
    bins = int(np.clip(1.5 * found._bulk.size**0.5, 5, 80))
    ax.hist(found._bulk, bins=bins, density=True, color="0.8", label="non-zero eigenvalues")
    ax.plot(x * scale, density * height, label=f"noise of variance {found.noise_variance:.4g}")
    ax.axvline(found.edge, color="0.4", linestyle=":", label="its edge")
    ax.set_ylim(0, 1.3 * top * height)
    on_axis = ax.get_xaxis_transform()
    if found.count:
        label = f"{found.count} signal{'s' * (found.count > 1)}"
        ax.plot(found.positions, [0.03] * found.count, "v", c="C3", transform=on_axis, label=label)
        for position, chance in zip(found.positions, found.p_values, strict=True):
            if found.count <= _MOST_LABELS:
                text = f"p = {chance:.1g}" if chance > 1e-12 else "p < 1e-12"
                ax.text(position, 0.07, text, transform=on_axis, rotation=90, ha="center", size=8)
        if found.positions[0] > _FAR * found.edge:
            ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(found.edge)), linscale=3)
            ax.set_xlim(0, 2 * found.positions[0])
    ax.set(xlabel="eigenvalue", ylabel="density")
    ax.legend(loc="upper right")
    return ax
