"""Section 9.2: the spectrum of XY + YX + X², from a 3 × 3 matrix that is linear in X and Y."""

import matplotlib.pyplot as plt
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    X, Y = rm.Wigner("X"), rm.Wigner("Y")
    P = X * Y + Y * X + X**2
    pencil, law = rm.linearize(P), rm.law(P)
    print(pencil, "Verified:", pencil.verify())
    print("Equation:", law.equation())
    print("Moments:", law.moments(6))

    (ax,) = panels("linearization", 1, 1, 3)
    histogram(ax, rm.eigenvalues(P, n=int(2000 * scale), rng=0), "XY + YX + X²", law, bins=80)


if __name__ == "__main__":
    main()
    plt.show()
