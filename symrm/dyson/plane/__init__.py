"""The Dyson equation of [[0, L - z Λ], [(L - z Λ)*, 0]] - iη at η = 0, for z in the plane.

Its solution is G = [[iV, g*], [g, iW]] with V, W ≥ 0. The outputs of g give the transform
S(z) = ∫ dμ(t)/(t - z) of the Brown measure μ, whose density is -(∂S/∂z̄)/π. Outside the support
V = W = 0, and S is holomorphic. `problem.py` solves any `Doubled` equation: that of `frames.py`, or
with variance profiles that of `nodes.py`. For M + L·G·R, `deformed.py` has a scalar one,
which `elliptic.py` carries over to M + E. `short_rules.py` picks a quadrature for each point.
"""
