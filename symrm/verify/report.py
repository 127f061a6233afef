"""What a check found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from symrm.exact.arrays import Floats
from symrm.verify.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The verdict of `check` and the figures behind it. It is true if the claim passed.

    Attributes
    ----------
    claim
        What was checked: a law, an equation, moments, a density or a value.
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
        return self.deviation <= self.threshold

    def __bool__(self) -> bool:
        return self.passed

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the histogram under the claimed density, or else the deviation of each statistic."""
        from symrm.verify.plotting import plot_report

        return plot_report(self, ax)

    @property
    def verdict(self) -> str:
        """The result in one sentence."""
        scope = f"{self.trials} trials at n = {self.n}"
        if self.passed:
            blind = max(c.allowance + self.threshold * c.standard_error for c in self.comparisons)
            return (
                f"Passed: {self.subject} agrees with {scope}. The largest deviation is "
                f"{self.deviation:.1f} standard errors ({self.threshold:.1f} are allowed)."
            ) + f" An error below about {blind:.2g} would not show." * (self.eigenvalues is None)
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

    def __repr__(self) -> str:
        shown = self.comparisons[:_ROWS_SHOWN]
        width = max(len(c.name) for c in shown)
        columns = ("sampled", "claimed", "std. error", "allowance", "deviation")
        lines = [self.verdict, " " * width + "".join(f"{title:>13}" for title in columns)]
        lines += [
            f"{c.name:{width}} {c.sampled:12.{_digits(c)}g} {c.claimed:12.{_digits(c)}g} "
            f"{c.standard_error:12.2g} {c.allowance:12.2g} {c.deviation:12.3g}"
            for c in shown
        ]
        if hidden := len(self.comparisons) - len(shown):
            lines.append(f"… and {hidden} more in .comparisons")
        return "\n".join(lines)


def _digits(comparison: Comparison) -> int:
    """Return enough digits to tell the two values apart."""
    pair = comparison.sampled, comparison.claimed
    return next((k + 1 for k in range(4, 16) if len({f"{x:.{k}g}" for x in pair}) == 2), 5)
