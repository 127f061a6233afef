"""Sections 8.3 to 8.7: a wide network trains as its kernel says, and its weights hardly move."""

import matplotlib.pyplot as plt
import numpy as np
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    rng = np.random.default_rng(0)

    def directions(count, p):
        rows = rng.standard_normal((count, p))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    shape, training, movement, spectrum = panels("tangent_kernel", 1, 4, 2.8)
    options = {"trained": "hidden", "output": "signs", "rng": 1}  # the model of section 8.5

    angles = np.linspace(0, np.pi, 100)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for width in (30, 1000):
        kernel = rm.Network("relu", 2, width, **options).kernel(circle[0], circle)[0]
        shape.plot(circle[:, 0], kernel, label=f"width {width}")
    shape.plot(circle[:, 0], rm.ntk("relu", circle[0], circle, trained="hidden"), "k--")
    shape.set(xlabel="cosine", ylabel="ReLU kernel")
    shape.legend()

    x, y = directions(10, 20), rng.choice([-1, 1], 10)
    widths = np.geomspace(30, 30_000 * scale, 7).astype(int)
    runs = [rm.Network("tanh", 20, m, **options).train(x, y, step=0.5, steps=100) for m in widths]
    runs[3].plot(training)
    movement.loglog(widths, [run.weight_movement for run in runs], "o-", label="weights")
    movement.loglog(widths, [run.kernel_movement for run in runs], "o-", label="kernel")
    movement.set(xlabel="width", ylabel="movement")
    movement.legend()

    data = directions(int(1000 * scale), int(2000 * scale))
    values = np.linalg.eigvalsh(rm.ntk("relu", data, trained="hidden"))
    histogram(spectrum, values, "the kernel's eigenvalues", rm.ntk_law("relu", 2, trained="hidden"))
    print("Smallest eigenvalue:", rm.ntk_smallest_eigenvalue("relu", data, trained="hidden"))


if __name__ == "__main__":
    main()
    plt.show()
