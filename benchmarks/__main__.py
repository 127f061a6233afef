"""Time each job beside its peer, from a cold start, and print a Markdown table.

Every module here that has a list ``JOBS`` takes part. Each timing is the first call in a new
process, after the imports, with one BLAS thread; the table has the best of a few.
"""

import argparse
import importlib
import multiprocessing
import os
import pkgutil
from concurrent.futures import ProcessPoolExecutor

import benchmarks
from benchmarks.job import time_once

os.environ["OPENBLAS_NUM_THREADS"] = "1"


def best_time(module: str, index: int, side: str, repeats: int) -> float:
    times: list[float] = []
    while len(times) < repeats and sum(times) < 5:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            times.append(pool.submit(time_once, module, index, side).result())
    return min(times)


def show(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(module: str, index: int, repeats: int) -> list[str]:
    job = importlib.import_module(module).JOBS[index]
    ours = best_time(module, index, "ours", repeats)
    if job.peer is None:
        return [job.name, show(ours), "", "", "", ""]
    try:
        peer = best_time(module, index, "peer", repeats)
    except ImportError:
        return [job.name, show(ours), job.peer_name, "not installed", "", ""]
    ratio = peer / ours
    target = (
        "" if job.target is None else f"{job.target:.3g}×" + " **missed**" * (ratio < job.target)
    )
    shown = f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"
    return [job.name, show(ours), job.peer_name, show(peer), shown, target]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only jobs with these in their module or name")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Job | symrm | Peer | Its time | Ratio | Target |\n|---|---|---|---|---|---|")
    for found in pkgutil.iter_modules(benchmarks.__path__, "benchmarks."):
        for index, job in enumerate(getattr(importlib.import_module(found.name), "JOBS", [])):
            if all(word.lower() in f"{found.name} {job.name}".lower() for word in options.words):
                print("|", " | ".join(row(found.name, index, options.repeats)), "|", flush=True)


if __name__ == "__main__":
    main()
