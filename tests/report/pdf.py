"""A LaTeX fragment, compiled in a paper."""

import re
import shutil
import subprocess

import pytest

PLAIN = r"\documentclass{article}\usepackage{booktabs}"
#: With the measures of CVPR's template.
TWO_COLUMNS = (
    r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    r"\textwidth=6.875in\textheight=8.875in\columnsep=0.3125in\oddsidemargin=-0.3in\topmargin=-0.5in"
)


def typeset(fragment, folder, preamble=PLAIN):
    """The text of the PDF, with no spaces."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex and pdftotext are not both installed")
    (folder / "tables.tex").write_text(fragment, encoding="ascii")
    (folder / "paper.tex").write_text(preamble + r"\begin{document}\input{tables}\end{document}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=folder, capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert "Float too large" not in log
    assert preamble == PLAIN or not re.findall("Overfull.*", log)
    return "".join(subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, text=True).split())
