"""A check catches a misprint: the quartic for random features, in Speicher's Theorem 7.1.

As printed, its second term lacks a factor S. Simulation rejects that equation, and accepts the
corrected one.
"""

from sympy import Rational, sqrt

import symrm as rm
from symrm import S, n, z
from symrm.testing import assert_agrees, assert_disagrees

ratio, input_ratio = Rational(1, 2), Rational(2, 3)  # features/samples and inputs/features
inputs = input_ratio * ratio * n
W, X = rm.Gaussian("W", ratio * n, inputs), rm.Gaussian("X", inputs, n)
F = (W * X / sqrt(inputs)).apply("erf")
theta1, theta2 = rm.theta("erf")

u = 1 + z * S
B = 1 - ratio * u
shared = theta1 * S * B + theta2 * (theta1 - theta2) / input_ratio * (S * B) ** 2 - u
printed = shared - theta2 / input_ratio * u * B
corrected = shared - theta2 / input_ratio * u * B * S

print("As printed", assert_disagrees(F * F.T / n, printed, n=360), sep="\n", end="\n\n")
print("Corrected", assert_agrees(F * F.T / n, corrected, n=360), sep="\n")
