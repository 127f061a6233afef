"""The inverse map ψ(ω) = ω + ratio·ω·Σ p t/(ω − t) of a population with points t and weights p.

It gives z from ω = −1/S, where S is the transform of the samples' Gram matrix. Its critical values
are the edges of the sample spectrum, it takes a spike to its outlier, and ψ(−κ) = −ridge defines
the effective ridge κ. Adding a semicircle has such a map too: ω + mean + variance·Σ p/(ω − t).

`critical` finds the critical points of either, in floats, and `exact` refines them in balls.
`population` evaluates and inverts a population's map, in floats.
"""
