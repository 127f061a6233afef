"""Redraw docs/images at full size: for the examples named as arguments, or for all."""

import io
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).parent


def draw(script):
    runpy.run_path(str(script))["main"]()
    for name in plt.get_figlabels():
        picture, figure = io.BytesIO(), plt.figure(name)
        figure.savefig(picture, dpi=min(90, 950 / figure.get_figwidth()))
        few_colours = Image.open(picture).convert("RGB").quantize(48, Image.Quantize.FASTOCTREE)
        few_colours.save(HERE.parent / "docs" / "images" / f"{name}.png", optimize=True)
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for script in [HERE / f"{name}.py" for name in sys.argv[1:]] or sorted(HERE.glob("*.py")):
        if "\nfrom figures import" in script.read_text(encoding="utf-8"):
            draw(script)
