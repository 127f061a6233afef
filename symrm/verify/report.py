"""What a check found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from symrm.exact.arrays import Floats
from symrm.verify.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_SHOWN = 5
_FEW_STATISTICS = 2  # as a shift and a variance are, which have scales of their own


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The verdict of `check` and the figures behind it. It is true if the claim passed.

    Attributes
    ----------
    claim
        What was checked: a law, an equation, moments, a density, an outlier or a value.
    comparisons : tuple of Comparison
        Every statistic, the worst first.
    threshold : float
        The deviation, in standard errors, past which a claim fails.
    n, trials : int
        The size and the number of trials. A limit is also sampled at half that size.
    eigenvalues : array or None
        One row for each trial at size n; None for a claim about a trace.
    """

    claim: Any
    subject: str
    comparisons: tuple[Comparison, ...]
    threshold: float
    n: int
    trials: int
    eigenvalues: Floats | None

    @property
    def deviation(self) -> float:
        """The largest deviation of any statistic, in standard errors."""
        return self.comparisons[0].deviation

    @property
    def passed(self) -> bool:
        """Whether the samples agree with the claim."""
        return self.deviation <= self.threshold

    def __bool__(self) -> bool:
        return self.passed

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the histogram under the claimed density, or else the deviation of each statistic.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default the current axes.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from symrm.verify.plotting import plot_report

        return plot_report(self, ax)

    @property
    def verdict(self) -> str:
        """The result in one sentence."""
        scope = f"{self.trials} trials at n = {self.n}"
        if self.passed:
            return (
                f"Passed: {self.subject} agrees with {scope}. The largest deviation is "
                f"{self.deviation:.1f} standard errors ({self.threshold:.1f} are allowed)."
            ) + (self._unseen() if self.eigenvalues is None else "")
        failed = [c for c in self.comparisons if c.deviation > self.threshold]
        # A wrong mean or variance says more to a reader than a wrong transform.
        worst = next((c for c in failed if c.name in ("mean", "variance")), failed[0])
        digits = _digits(worst)
        size = (
            f"{worst.deviation:,.1f} standard errors more than finite size explains "
            f"({self.threshold:.1f} are allowed)"
            if worst.deviation < 1e9
            else "more than finite size explains, and the samples do not vary"
        )
        return (
            f"Failed: {self.subject} disagrees with {scope}. The {worst.name} is "
            f"{worst.sampled:.{digits}g} in the samples but {worst.claimed:.{digits}g} in the "
            f"claim, which is {size}."
        )

    def _unseen(self) -> str:
        """Say how small an error would pass: for each of a few statistics, or for the bluntest."""
        blind = {c: c.allowance + self.threshold * c.standard_error for c in self.comparisons}
        if len(blind) > _FEW_STATISTICS:
            return f" An error below about {max(blind.values()):.2g} would not show."
        parts = []
        for c, error in blind.items():
            share = f" ({100 * error / abs(c.claimed):.2g}%)" if error < abs(c.claimed) else ""
            parts.append(f"{error:.2g}{share} in the {c.name}")
        return f" An error below about {', or '.join(parts)} would not show."

    def _table(self) -> list[list[str]]:
        return [["", "sampled", "claimed", "std. error", "allowance", "deviation"]] + [
            [
                c.name,
                *(f"{value:.{_digits(c)}g}" for value in (c.sampled, c.claimed)),
                *(f"{c.standard_error:.2g}", f"{c.allowance:.2g}", f"{c.deviation:.3g}"),
            ]
            for c in self.comparisons[:_ROWS_SHOWN]
        ]

    def _footer(self) -> list[str]:
        hidden = len(self.comparisons) - _ROWS_SHOWN
        return [f"… and {hidden} more in .comparisons"] * (hidden > 0)

    def __repr__(self) -> str:
        width = max(len(row[0]) for row in self._table())
        rows = (" ".join([a.ljust(width), *(x.rjust(12) for x in b)]) for a, *b in self._table())
        return "\n".join([self.verdict, *rows, *self._footer()])

    def _repr_markdown_(self) -> str:
        header, *body = (f"| {' | '.join(row)} |" for row in self._table())
        table = "\n".join([header, "|:---" + "|---:" * 5 + "|", *body])
        return "\n\n".join([self.verdict, table, *self._footer()])


def _digits(comparison: Comparison) -> int:
    """Return enough digits to tell the two values apart."""
    pair = comparison.sampled, comparison.claimed
    return next((k + 1 for k in range(4, 16) if len({f"{x:.{k}g}" for x in pair}) == 2), 5)
