"""The time of ``import symrm``, in a new interpreter with cached bytecode."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.job import Job


def importing(modules):
    def side():
        cache = Path(tempfile.gettempdir(), "symrm-benchmark-bytecode")
        environment = {
            **os.environ,
            "PYTHONPYCACHEPREFIX": str(cache),
            "PYTHONDONTWRITEBYTECODE": "",
        }

        def run():
            subprocess.run([sys.executable, "-c", f"import {modules}"], env=environment, check=True)

        run()
        return run

    return side


JOBS = [
    Job(
        "`import symrm`",
        importing("symrm"),
        importing("sympy, numpy"),
        "`import sympy, numpy`",
        1 / 1.3,
    ),
    Job(
        "`import symrm`, and what the first law of a matrix loads",
        importing("symrm.limits"),
        importing("sympy, numpy"),
        "`import sympy, numpy`",
    ),
]
