"""Computer algebra for random matrices, free probability and machine learning."""

import importlib as _importlib
import typing as _typing

from symrm.combinatorics import *
from symrm.errors import *
from symrm.exact import *
from symrm.exact import isolation as _isolation
from symrm.laws import *

__version__ = "0.2.0"

_AT_ONCE = ("errors", "exact", "combinatorics", "laws")
# These are loaded when one of their names is first used, which keeps the import quick.
_ON_DEMAND = (
    "matrices",
    "limits",
    "finite",
    "derivations",
    "statistics",
    "estimators",
    "learning",
    "verify",
)

if _typing.TYPE_CHECKING:
    from symrm.derivations import *
    from symrm.estimators import *
    from symrm.finite import *
    from symrm.learning import *
    from symrm.limits import *
    from symrm.matrices import *
    from symrm.statistics import *
    from symrm.verify import *
else:

    def _names(package: str) -> list[str]:
        return _importlib.import_module(f"symrm.{package}").__all__

    def _export(package: str, name: str) -> object:
        value = getattr(globals()[package], name)
        if (public := _isolation.isolated(value)) is not value:
            public.__module__ = __name__  # where pickle is to find it
        return public

    _isolation.exempt(Partition)  # noqa: F405
    globals().update({name: _export(p, name) for p in _AT_ONCE[2:] for name in _names(p)})

    @_isolation.isolated  # an import may need the lock, so it must not wait for it halfway
    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        if name in (*_ON_DEMAND, "testing"):
            return _importlib.import_module(f"symrm.{name}")
        loaded_first = sorted(_ON_DEMAND, key=lambda package: package not in globals())
        for package in () if name.startswith("_") else loaded_first:
            if name in _names(package):
                return globals().setdefault(name, _export(package, name))
        raise AttributeError(f"module 'symrm' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(name for package in _AT_ONCE + _ON_DEMAND for name in _names(package))
