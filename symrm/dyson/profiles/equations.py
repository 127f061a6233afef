"""The Dyson equation at the nodes, as Newton's method takes it: F(u, z) = u − Φ(u, z)."""

import numpy as np

from symrm.dyson.linear_algebra import invert
from symrm.dyson.profiles.cells import Resolvents, product
from symrm.dyson.profiles.coupling import Coupling
from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import Operator
from symrm.numerics.newton.equations import FirstOrder, HalfPlaneEquations
from symrm.numerics.newton.step import batches
from symrm.numerics.rounding import ROUNDING, UNDERFLOW

ORIGIN = np.zeros(1, complex)

_MANY_UNKNOWNS = 50  # from here on, the Jacobian is applied to vectors and not formed
_MANY_SLOTS = 20  # at each node; from here on, Arnoldi's method needs a preconditioner
_MOST_FORMED = 2500  # past this, it is not formed even if that fails
_NOISE = 4 * ROUNDING  # of an inverse and two sums, over the sizes of their terms
_LEAST_UNIT = 1e-16  # of the largest unknown, for those that vanish
_HIGH = 3  # times the norm: at this height the plain iteration contracts quickly
_SWEEPS = 12  # of it
_DAMPING = 0.7  # a full step would oscillate near the axis
# Shares of the way down, at each of which one damped step is taken; a large inverse is too dear
# for the longer list.
_HEIGHTS = {True: np.append(0.7 ** np.arange(1, 25), np.zeros(12)), False: 0.5 ** np.arange(1, 12)}
_SEMIDEFINITE = 1e-13  # the rounding in an eigenvalue of Im E, relative to the largest
_PROJECTED = 1e-3  # a projected kernel has negative entries, and so Im E may dip this far


class NodeEquations(HalfPlaneEquations):
    """G⁻¹ = constant − shift − z·diag(direction) − Σ F E F*, and S is the trace of direction·G.

    `start` needs a direction without zeros.
    """

    def __init__(self, coupling: Coupling, direction: FloatArray, shift: ComplexArray) -> None:
        self.coupling, self.direction, self.shift = coupling, np.diag(direction), shift
        self.unknowns = coupling.shape[0] * coupling.shape[1]
        self.is_large = self.unknowns >= _MANY_UNKNOWNS

    @staticmethod
    def at(coupling: Coupling, z: complex) -> "NodeEquations":
        """Return the equations of L − z Λ. They are solved at `ORIGIN`, as all the rows descend."""
        size, outputs = coupling.pencil.size, coupling.pencil.outputs
        return NodeEquations(coupling, np.ones(size), np.diag(z * (np.arange(size) < outputs)))

    def whole_energy(self, u: np.ndarray, z: np.ndarray) -> ComplexArray:
        own = self.coupling.energy(u.reshape(len(z), *self.coupling.shape))
        own += (self.shift + z[:, None, None] * self.direction)[:, None]
        return own

    def resolvents(self, u: ComplexArray, z: ComplexArray) -> Resolvents:
        return self.coupling.side.resolvents(self.whole_energy(u, z))

    def _image(self, u: ComplexArray, z: ComplexArray) -> ComplexArray:
        coupling = self.coupling
        image = coupling.integrated(coupling.traces(self.resolvents(u, z).diagonal, coupling.take))
        for cavity in coupling.cavities(u.reshape(image.shape), image):
            value = cavity.law.in_floats(cavity.term.core, cavity.seen, cavity.own).value
            image[:, cavity.term.slots] = cavity.term.coordinates(value)[..., None]
        return image.reshape(u.shape)

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        return NodeEvaluation(self, u, z).first_order()

    @cached_property
    def scale(self) -> float:  # type: ignore[override]
        return self.coupling.norm + float(np.abs(self.shift).max())

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = z.real + 1j * np.maximum(z.imag, _HIGH * self.scale)
        u = np.zeros((len(z), self.unknowns), complex)
        for _ in range(_SWEEPS):
            u = self._image(u, top)
        return top, u

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> ComplexArray:
        if u is not None:
            return u
        top, u = self.start(z)
        for rows in batches(self, len(z), self.coupling.side.entries):
            for share in _HEIGHTS[self.coupling.side.is_local]:
                image = self._image(u[rows], z[rows] + share * (top - z)[rows])
                u[rows] += _DAMPING * (image - u[rows])
        return u

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        coupling, good = self.coupling, np.isfinite((direction + tolerance).sum(axis=1))
        heights, slack = (
            np.where(good[:, None], x, 0).reshape(-1, *coupling.shape).mT
            for x in (direction, tolerance)
        )
        dip = _SEMIDEFINITE if coupling.is_positive else _PROJECTED
        for term in coupling.terms:
            own = heights[..., term.slots]
            values = own if len(term.basis) == 1 else np.linalg.eigvalsh(term.matrix(own))
            allowed = (
                2 * slack[..., term.slots].sum(axis=2) + dip * values.max(axis=(1, 2))[:, None]
            )
            good &= (values[..., 0] >= -allowed).all(axis=1)
        return np.asarray(good)


class NodeEvaluation:
    """The equations at some points, with their derivatives."""

    def __init__(self, equations: NodeEquations, u: ComplexArray, z: ComplexArray) -> None:
        self._equations, self._u, self._z = equations, u, z
        self._coupling = coupling = equations.coupling
        side, own = coupling.side, u.reshape(len(z), *coupling.shape)
        energy = equations.whole_energy(u, z)
        self._resolvent, self._sandwich = side.resolvents(energy)
        self._image = coupling.integrated(coupling.traces(self._resolvent, coupling.take))
        # An inverse is that of a matrix whose entries are off by a few roundings.
        sizes = np.abs(self._resolvent)
        terms = np.abs(side.constant) + np.abs(energy)
        self._blur = _NOISE * (sizes + product(product(sizes, terms), sizes))
        noise = coupling.traces(self._blur, np.abs(coupling.take))
        self._noise = coupling.integrated(noise, absolute=True)
        self._in_gap = ~(u.imag.any(axis=1) | (z.imag != 0) | equations.shift.imag.any())
        self._in_gap &= coupling.is_hermitian
        self._chains = []
        for cavity in list(coupling.cavities(own, self._image)):
            found, by_block, by_own = cavity.response()
            slots = cavity.term.slots
            self._image[:, slots] = cavity.term.coordinates(found.value)[..., None]
            added = np.broadcast_to(found.noise, cavity.seen.shape).max(axis=(1, 2), keepdims=True)
            self._noise[:, slots] = np.abs(by_block).mT @ self._noise[:, slots] + added
            self._in_gap &= found.in_gap
            self._chains.append((cavity.term, by_block, by_own))

    def _kept(self, values: ComplexArray) -> ComplexArray:
        """Drop the imaginary parts that rounding leaves in a gap."""
        values.imag[self._in_gap] = 0
        return values

    @cached_property
    def _local(self) -> ComplexArray:
        """How each trace moves with each slot at its node: (point, slot, trace, node)."""
        moves = self._sandwich(self._coupling.put[None, :, None])
        return np.ascontiguousarray(self._kept(self._coupling.traces(moves, self._coupling.take)))

    def _fed(self, traces: ComplexArray, moves: ComplexArray | None = None) -> ComplexArray:
        """Return the change of Φ from those of the traces and of u: (point, k, slot, node)."""
        change = self._coupling.integrated(traces)
        for term, by_block, by_own in self._chains:
            own = change[:, :, term.slots, 0] @ by_block
            if moves is not None:
                own += moves[:, :, term.slots] @ term.kernel @ by_own
            change[:, :, term.slots] = own[..., None]
        return change

    def _apply(self, vectors: ComplexArray) -> ComplexArray:
        coupling = self._coupling
        moves = vectors.reshape(*vectors.shape[:2], *coupling.shape)
        if not coupling.side.is_local:
            traces = coupling.traces(self._sandwich(coupling.energy(moves)), coupling.take)
        elif coupling.shape[0] == 1:
            traces = moves * self._local
        else:
            traces = np.einsum("plkn,pvln->pvkn", self._local, moves)
        return vectors - self._fed(traces, moves).reshape(vectors.shape)

    @cached_property
    def _mean_field(self) -> tuple[FloatArray, ComplexArray]:
        """The shape of a typical move along the nodes, and J⁻¹ − 1 between the means of such."""
        coupling, count = self._coupling, self._coupling.shape[0]
        weights = coupling.side.weights
        shapes = coupling.integrated(np.ones(coupling.shape), absolute=True) + UNDERFLOW
        shapes /= (shapes @ weights)[:, None]
        moves = np.eye(count)[None, :, :, None] * shapes
        means = self._fed(self._local * shapes[:, None], moves) @ weights
        return shapes, invert(np.eye(count) - means) - np.eye(count)

    def _preconditioned(self, vectors: ComplexArray) -> ComplexArray:
        """Solve for the means, which hold the slow modes of a large pencil."""
        coupling, (shapes, excess) = self._coupling, self._mean_field
        means = vectors.reshape(*vectors.shape[:2], *coupling.shape) @ coupling.side.weights
        return vectors + ((means @ excess)[..., None] * shapes).reshape(vectors.shape)

    def _jacobian(self) -> ComplexArray | Operator:
        if not self._equations.is_large:
            return self._formed()
        if self._coupling.side.is_local and self._coupling.shape[0] >= _MANY_SLOTS:
            return Operator(self._apply, self._formed, self._preconditioned)
        return Operator(self._apply, self._formed)

    def _formed(self, rows: slice | None = None) -> ComplexArray:
        if rows is not None:
            return NodeEvaluation(self._equations, self._u[rows], self._z[rows])._formed()
        if (size := self._equations.unknowns) > _MOST_FORMED:
            raise AccuracyError(
                f"The {size:,} equations of a variance profile are too many for elimination, and "
                f"iteration does not settle. Take a larger ridge or a point off the real axis, or "
                f"give the profile as a small array."
            )
        coupling = self._coupling
        if coupling.side.is_local and coupling.terms and not self._chains:
            # Slot l at node j moves slot k at node i by one product.
            own = (x.kernel.T for x in coupling.terms for _ in x.put)
            moves = self._local.swapaxes(1, 2)[:, :, None] * np.array(list(own))[:, :, None]
            return self._kept(np.eye(size) - moves.reshape(-1, size, size))
        columns = np.broadcast_to(np.eye(size, dtype=complex), (len(self._z), size, size))
        return self._kept(self._apply(columns).mT)

    def first_order(self) -> FirstOrder:
        equations, coupling, u = self._equations, self._coupling, self._u
        weights, reading = coupling.side.weights, equations.direction * coupling.side.shares
        moved = self._sandwich(np.array([equations.direction, reading])[None, :, None])
        drift = self._fed(coupling.traces(moved[:, :1], coupling.take)).reshape(u.shape)
        gradient = (coupling.traces(moved[:, 1], coupling.put) * weights).reshape(u.shape)
        value, slope, error = (
            coupling.traces(x, reading[None])[:, 0] @ weights
            for x in (self._resolvent, moved[:, 0], self._blur)
        )
        for term in coupling.terms if equations.direction.diagonal().all() else ():
            # With all rows shifted alike, an entry that is 0 by symmetry has the others' rounding.
            self._noise[:, term.slots] = self._noise[:, term.slots].max(axis=1, keepdims=True)
        noise = self._noise.reshape(u.shape) + ROUNDING * np.abs(u)
        noise += _LEAST_UNIT * noise.max(axis=1, keepdims=True) + UNDERFLOW
        return FirstOrder(
            residual=self._kept(u - self._image.reshape(u.shape)),
            jacobian=self._jacobian(),
            drift=self._kept(-drift),
            noise=noise * (1 + 1j),
            value=self._kept(value),
            gradient=self._kept(gradient),
            value_drift=self._kept(slope),
            value_noise=error * (1 + 1j),
        )
