"""Progress bars: shown in a terminal or notebook once work takes a while, never in a pipe."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Wrap an iterable in a bar that appears after two seconds and clears itself."""
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=description, total=total, delay=2, leave=False)
