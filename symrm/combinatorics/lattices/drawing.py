"""Pictures of partitions: a leg under each element, and a bar across the legs of each block."""

from collections.abc import Iterator, Sequence

import numpy as np

Blocks = Sequence[Sequence[int]]
Stroke = list[tuple[int, int]]  # a line through points (element, depth)

_SVG_STEP, _SVG_ROW, _SVG_TOP = 24, 12, 20  # pixels


def _depths(blocks: Blocks) -> list[int]:
    """Hang each bar below those of the narrower blocks that it overlaps."""
    floor = np.zeros(sum(map(len, blocks)) + 1, np.int32)
    depths = [0] * len(blocks)
    for index in sorted(range(len(blocks)), key=lambda i: blocks[i][-1] - blocks[i][0]):
        first, stop = blocks[index][0], blocks[index][-1] + 1
        floor[first:stop] = depths[index] = int(floor[first:stop].max()) + 1
    return depths


def strokes(blocks: Blocks) -> Iterator[Stroke]:
    for block, depth in zip(blocks, _depths(blocks), strict=True):
        first, last = block[0], block[-1]
        if first < last:
            yield [(first, 0), (first, depth), (last, depth), (last, 0)]
        for element in block[1:-1] if first < last else block:
            yield [(element, 0), (element, depth)]


def as_text(blocks: Blocks) -> str:
    n = sum(map(len, blocks))
    step = len(str(n)) + 1
    depths = _depths(blocks)
    rows = [[" "] * (n * step) for _ in range(max(depths, default=0))]
    for depth, block in sorted(zip(depths, blocks, strict=True)):
        columns = [element * step - 2 for element in block]
        first, last = columns[0], columns[-1]
        bar = rows[depth - 1]
        bar[first:last] = "─" * (last - first)
        for column in columns:
            bar[column] = "┴"
            for row in rows[: depth - 1]:
                row[column] = "┼" if row[column] == "─" else "│"
        bar[first], bar[last] = "└┘" if first < last else "││"
    numbers = " ".join(str(element).rjust(step - 1) for element in range(1, n + 1))
    return "\n".join([numbers, *("".join(row).rstrip() for row in rows)])


def as_svg(blocks: Blocks) -> str:
    n = sum(map(len, blocks))
    width = (n + 1) * _SVG_STEP
    height = _SVG_TOP + (max(_depths(blocks), default=0) + 1) * _SVG_ROW
    numbers = "".join(
        f'<text x="{element * _SVG_STEP}" y="{_SVG_TOP - 6}">{element}</text>'
        for element in range(1, n + 1)
    )
    path = "".join(
        "M" + "L".join(f"{x * _SVG_STEP} {_SVG_TOP + y * _SVG_ROW}" for x, y in stroke)
        for stroke in strokes(blocks)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">'
        f'<g font-family="sans-serif" font-size="12" text-anchor="middle" fill="currentColor">'
        f'{numbers}</g><path d="{path}" fill="none" stroke="currentColor" stroke-width="1.5"/>'
        f"</svg>"
    )


def as_tikz(blocks: Blocks) -> str:
    elements = range(1, sum(map(len, blocks)) + 1)
    lines = [
        *(rf"\node[above] at ({element},0) {{\scriptsize ${element}$}};" for element in elements),
        *(rf"\draw {' -- '.join(f'({x},{-y})' for x, y in stroke)};" for stroke in strokes(blocks)),
    ]
    body = "".join(f"  {line}\n" for line in lines)
    return f"\\begin{{tikzpicture}}[x=5mm, y=2.5mm, thick]\n{body}\\end{{tikzpicture}}"
