"""From data back to the model: populations, cleaned covariances and denoising.

`NonlinearShrinkage` needs scikit-learn, so it is loaded on first use and is not in ``__all__``.
"""

from typing import TYPE_CHECKING

from symrm.estimators.covariance import clean_covariance
from symrm.estimators.denoising import denoise
from symrm.estimators.plotting import plot_cleaning, plot_denoising
from symrm.estimators.population import estimate_population

__all__ = [
    "clean_covariance",
    "denoise",
    "estimate_population",
    "plot_cleaning",
    "plot_denoising",
]

if TYPE_CHECKING:
    from symrm.estimators.scikit import NonlinearShrinkage as NonlinearShrinkage
else:

    def __getattr__(name: str) -> object:
        if name != "NonlinearShrinkage":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from symrm.estimators.scikit import NonlinearShrinkage

        return NonlinearShrinkage
