"""Text as LaTeX. It is ASCII and needs no package, so that it compiles in any paper's template."""

import re
import unicodedata
from collections.abc import Collection

from clsweep.report.phrases import one_line
from clsweep.report.typeset import COMMANDS, pieces

_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_CHARACTERS = {
    **{each: f"\\{each}" for each in "#$%&_{}"},
    # Braces keep these from being read as an argument of the command that ends the row above.
    **{each: f"{{{each}}}" for each in "[]*"},
    **{each: f"$\\{name}$" for each, name in COMMANDS.items()},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r'\texttt{"}', "`": r"\`{}"},
    **{"−": "$-$", "–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "ß": r"\ss{}", "ø": r"\o{}"},
    **{"†": r"$^\dagger$", "‡": r"$^\ddagger$", "µ": r"$\mu$", "ς": r"$\varsigma$", "°": r"$^\circ$"},
    **{each: f"$^{digit}$" for digit, each in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{each: f"$_{digit}$" for digit, each in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    # TeX has no commands for the Greek letters that look like Latin ones.
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧο", "ABEZHIKMNOPTYXo", strict=True)),
}


def escape(text: str, formulas: Collection[str] = ()) -> str:
    """Only `formulas` are taken as mathematics."""
    return "".join(_formula(each) if is_math else _text(each) for each, is_math in pieces(one_line(text), formulas))


def _text(text: str) -> str:
    text = re.sub(r"(?<![^ \[])-(?=\d)", "−", unicodedata.normalize("NFC", text))
    return "".join("-{}" if text.startswith("--", at) else _character(each) for at, each in enumerate(text))


def _formula(formula: str) -> str:
    def spelt(each: str) -> str:
        return rf"{{\{COMMANDS[each]}}}" if each in COMMANDS else rf"\mbox{{{_character(each)}}}"

    return "".join(each if each.isascii() else spelt(each) for each in formula)


def _character(character: str) -> str:
    if character in _CHARACTERS or character.isascii():
        return _CHARACTERS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"  # pdflatex would stop at it
