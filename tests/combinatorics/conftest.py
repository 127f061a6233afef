import shutil
import subprocess

import pytest


@pytest.fixture
def compile_latex(tmp_path):
    """Compile a fragment, and return pdflatex's log; the test is skipped from there without it."""

    def run(fragment, *packages):
        if not shutil.which("pdflatex"):
            pytest.skip("pdflatex is not installed")
        preamble = "".join(rf"\usepackage{{{package}}}" for package in packages)
        source = rf"\documentclass{{article}}{preamble}\begin{{document}}"
        (tmp_path / "main.tex").write_text(f"{source}\n{fragment}\n\\end{{document}}", "utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "main.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-1000:]
        return done.stdout

    return run
