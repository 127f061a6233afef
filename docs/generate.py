"""Write the reference and the table of size limits from the code: ``python docs/generate.py``."""

import importlib
import inspect
import re
from pathlib import Path

import symrm
from symrm.exact.size_limits import all_limits

HEADINGS = {
    "matrices": "Matrix expressions",
    "limits": "Limits of expressions",
    "laws": "Laws",
    "combinatorics": "Partitions and cumulants",
    "finite": "Finite size",
    "derivations": "Derivations",
    "statistics": "Concentration, spikes and edges",
    "estimators": "From data back to the model",
    "learning": "Learning",
    "verify": "Checking",
    "testing": "Assertions, in `symrm.testing`",
    "exact": "Symbols and size limits",
    "errors": "Errors",
}
SYMBOLS = {
    "z": "The argument in equations.",
    "S": "The transform in equations.",
    "n": "The size that grows.",
}

LIMITS_INTRODUCTION = """\
# Size limits

Work that can blow up has a limit. Past it you get a `SizeLimitError` that names the limit, and you
can raise that for one block of code in one thread:

```python
>>> import symrm as rm
>>> with rm.size_limits(digits=20_000):
...     density = rm.Semicircle().pdf(0, dps=12_000)

```

On the command line, add `--limit digits=20000`. `python docs/generate.py` writes this table.

| Name | Default | What it bounds |
|---|---:|---|
"""


def call(name, value):
    """Return the call as a user writes it, without annotations."""
    if name in SYMBOLS or (
        inspect.isclass(value)
        and (issubclass(value, Exception) or value.__init__ is object.__init__)
    ):
        return name
    signature = inspect.signature(value)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}" if bare else name


def summary(name, value):
    text = SYMBOLS.get(name) or " ".join(inspect.getdoc(value).split("\n\n")[0].split())
    return re.sub("`+", "`", text).replace("|", r"\|")


def reference():
    lines = [
        "# Reference\n",
        "Every public name, after `import symrm as rm`. `help(rm.name)` has details and examples.",
        "`python docs/generate.py` writes this page.",
    ]
    for package, heading in HEADINGS.items():
        module = importlib.import_module(f"symrm.{package}")
        lines += [f"\n## {heading}\n", "| Call | Purpose |", "|---|---|"]
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            lines.append(f"| `{call(name, value)}` | {summary(name, value)} |")
    assert all(f"| `{name}" in "\n".join(lines) for name in dir(symrm))
    return "\n".join(lines) + "\n"


def limits():
    rows = (
        f"| `{name}` | {limit.default:,} | {limit.meaning} |\n"
        for name, limit in sorted(all_limits().items())
    )
    return LIMITS_INTRODUCTION + "".join(rows)


PAGES = {"reference.md": reference, "limits.md": limits}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (Path(__file__).parent / page).write_text(text(), encoding="utf-8")
