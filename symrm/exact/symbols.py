"""The three symbols that symrm reserves."""

from sympy import Symbol

z = Symbol("z")
S = Symbol("S")
n = Symbol("n", positive=True)

RESERVED = {
    "z": "the argument of transforms",
    "S": "the Stieltjes transform",
    "n": "the size that grows",
}
