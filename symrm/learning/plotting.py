"""Pictures of risks and of training."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from symrm.learning.network import TrainingRun
from symrm.learning.training import KernelTraining


def plot_kernel_training(training: KernelTraining, ax: Axes | None) -> Axes:
    ax = ax or plt.subplots()[1]
    rates = training.eigenvalues[training.eigenvalues > 0]
    times = np.geomspace(0.01 / rates[-1], 3 / rates[0], 200) if rates.size else np.ones(1)
    if training.step is not None:
        times = np.unique(np.ceil(times / training.step))
    ax.loglog(times, training.loss(times))
    ax.set(xlabel="time" if training.step is None else "steps", ylabel="loss")
    return ax


def plot_run(run: TrainingRun, ax: Axes | None) -> Axes:
    ax = ax or plt.subplots()[1]
    network = run.initial
    ax.plot(run.steps, run.losses, label=f"width {network.width}")
    empirical = network.parametrization == "standard"
    # On average, a step on a batch is that share of a full step.
    step = run.step * run.batch / len(run.y)
    training = network.kernel_training(run.x, run.y, empirical=empirical)
    steps = np.unique(np.linspace(0, run.steps[-1], 300).round())
    if step < (1 - 1e-9) * training.largest_step:
        predicted = network.kernel_training(run.x, run.y, step=step, empirical=empirical).loss(
            steps
        )
    else:
        predicted = training.loss(step * steps)
    label = "its kernel, held constant" if empirical else "infinite width"
    ax.plot(steps, predicted, "--", color="black", label=label)
    ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel="steps", ylabel="loss")
    ax.legend()
    return ax
