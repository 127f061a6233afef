"""Every error that symrm raises."""

__all__ = [
    "AccuracyError",
    "InputError",
    "NoEquationError",
    "NoMomentsError",
    "NotALawError",
    "SizeLimitError",
    "SymrmError",
    "UnboundParameterError",
    "UnsupportedError",
]


class SymrmError(Exception):
    """The base of all errors raised by symrm."""


class InputError(SymrmError, ValueError):
    """An argument has a value or a type that makes no sense where it was given."""


class NotALawError(InputError):
    """What was asked for is no probability law on the real line."""


class NoMomentsError(InputError):
    """The tails of a law are too heavy for the moments that were asked for."""


class UnboundParameterError(InputError):
    """A number was asked for while a parameter is still a symbol."""


class SizeLimitError(InputError):
    """The work is past a stated limit, which `size_limits` can raise."""


class UnsupportedError(SymrmError):
    """The question makes sense, but symrm has no trustworthy method for it."""


class NoEquationError(UnsupportedError):
    """There is no polynomial equation, or no closed form, to return."""


class AccuracyError(SymrmError, ArithmeticError):
    """A computation could not reach the promised accuracy, so it returns nothing."""
