"""Laws whose equation is a resultant."""

from flint import fmpq_mpoly

from symrm.exact.rings import Ring
from symrm.exact.state import cached_property
from symrm.laws.engine import Work
from symrm.laws.law import Law
from symrm.laws.operations.components import WITHOUT_EQUATION, true_component
from symrm.spectra.curves.curve import EQUATION_TERMS, Curve

_QUICK_RESULTANT = 1_000  # terms; see `Work.bound`


class Eliminated(Law):
    """A law whose equation is the resultant of two polynomials made from those of its parts."""

    def _relations(self) -> tuple[Ring, fmpq_mpoly, fmpq_mpoly]:
        """Return a `ring_of` ring, and two polynomials with a common root in its third variable."""
        raise NotImplementedError

    def _finish(self, resultant: fmpq_mpoly) -> fmpq_mpoly:
        return resultant

    @cached_property
    def _system(self) -> tuple[Ring, fmpq_mpoly, fmpq_mpoly]:
        return self._relations()

    @property
    def _size(self) -> int:
        """A bound on the product of the resultant's degrees in z and S."""
        first, second = (part.degrees() for part in self._system[1:])
        z_degree, s_degree = (first[k] * second[2] + second[k] * first[2] for k in (0, 1))
        return int(z_degree * s_degree)

    def _equation_work(self) -> Work:
        return Work("needs a resultant with up to {size:,} terms", self._size, _QUICK_RESULTANT)

    def _find_curve(self) -> Curve:
        ring, first, second = self._system
        # Each parameter is one more dimension for the coefficients to fill.
        EQUATION_TERMS.require(self._size * 3 ** len(ring.parameters), WITHOUT_EQUATION)
        return true_component(self, ring, self._finish(first.resultant(second, 2)))
