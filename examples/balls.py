"""Sections 1 and 2, Exercises 3 and 11: where the volume of a ball is, and bounds on that."""

import matplotlib.pyplot as plt
import numpy as np
from figures import panels

import symrm as rm


def main(scale=1):
    for p in (1, 2, 3, 4, 5, 6, 10, 15):
        print(f"vol(B{p}) = {rm.ball_volume(p)} = {rm.ball_volume(p).evalf(4)}")
    print("vol(B1000000) =", rm.ball_volume(10**6, dps=15))

    first, *others = panels("balls", 2, 3, 2.8)
    dimensions = np.arange(1, 21)
    first.plot(dimensions, rm.ball_volume(dimensions), "o", label="exact")
    first.plot(dimensions, rm.ball_volume(dimensions, asymptotic=True), "--", label="Stirling")
    first.set(xlabel="p", ylabel="volume of the unit ball")
    first.legend()

    tails = [rm.shell_tail(100), rm.equator_tail(100), rm.angle_tail(100)]
    tails += [rm.norm_tail(100), rm.norm_tail(100, squared=True)]
    for ax, tail in zip(others, tails, strict=True):
        tail.compare(trials=int(100_000 * scale), rng=0).plot(ax)


if __name__ == "__main__":
    main()
    plt.show()
