"""Newton's method for systems F(u, z) = 0, at many points z at once.

`equations` says what a system supplies, and `step` takes one step, in floats or in balls.
`corrector` repeats steps until they converge, and `continuation` follows the solution from high
above the axis down to z. `refinement` adds digits in balls; `mixed_precision` adds a few cheaply.
`ball_continuation` chooses between refining and following the whole path in balls.
"""
