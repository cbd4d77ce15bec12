"""Mathematics in a report's text. Only the formulas that a table lists are typeset: any other `$` is text."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator

_SYMBOLS = {
    "a_auc": r"$A_{\mathrm{AUC}}$",
    "a_last": r"$A_{\mathrm{last}}$",
    "a_avg": r"$A_{\mathrm{avg}}$",
    "a_domains": r"$A_{\mathrm{domains}}$",
    "probe_avg": r"$\mathrm{Probe}_{\mathrm{avg}}$",
    "probe_last": r"$\mathrm{Probe}_{\mathrm{last}}$",
    "max_forgetting": "Max. forgetting",
    "step_gflop": "GFLOP/step",
    "step_ms": "ms/step",
}
#: The TeX command of each character that has one in mathematics.
COMMANDS = {
    **{
        letter: (str.lower if letter.islower() else str.title)(unicodedata.name(letter).split()[-1])
        for letter in "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
    },
    **{"λ": "lambda", "Λ": "Lambda"},  # Unicode spells it "lamda"
    **{"±": "pm", "·": "cdot", "×": "times", "≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty"},
    **{"→": "rightarrow", "↑": "uparrow", "↓": "downarrow", "ℓ": "ell", "∗": "ast", "⋆": "star", "∇": "nabla"},
    **{"†": "dagger", "‡": "ddagger", "∈": "in", "∼": "sim"},
}
_CHARACTERS = {
    **{f"\\{command}": character for character, command in COMMANDS.items()},
    **{f"\\{each}": each for each in "#$%&_{}"},
    **{r"\le": "≤", r"\ge": "≥", r"\to": "→", r"\varepsilon": "ε", r"\varphi": "φ"},
    **dict.fromkeys([r"\,", r"\;", r"\ ", "~"], " "),
    **dict.fromkeys([rf"\math{font}" for font in ("rm", "bf", "it", "sf", "tt", "cal", "bb")], ""),
    **dict.fromkeys([rf"\text{font}" for font in ("", "rm", "bf", "it", "sf", "tt")], ""),
}
_TOKEN = re.compile(r"\\[a-zA-Z]+|\\.|.")


def symbol(metric: str) -> str:
    """A metric's heading. LaTeX and matplotlib both read it."""
    return _SYMBOLS.get(metric) or metric.replace("_", " ").capitalize()


def formulas_of(metrics: Collection[str]) -> frozenset[str]:
    return frozenset(each for each in map(symbol, metrics) if each.startswith("$"))


def pieces(text: str, formulas: Collection[str]) -> list[tuple[str, bool]]:
    """The text in order, each piece with whether it is a formula."""
    present = sorted((each for each in formulas if each in text), key=len, reverse=True) if "$" in text else []
    parts = re.split(f"({'|'.join(map(re.escape, present))})", text) if present else [text]
    return [(part, at % 2 == 1) for at, part in enumerate(parts) if part]


def plain(text: str, formulas: Collection[str]) -> str:
    """In Unicode alone, as in A_AUC."""
    return spelt(text, formulas, str, lambda mark, inner: mark + inner)


def tagged(text: str, formulas: Collection[str], escape: Callable[[str], str]) -> str:
    """With HTML's subscripts and superscripts."""
    tags = {"_": "sub", "^": "sup"}
    return spelt(text, formulas, escape, lambda mark, inner: f"<{tags[mark]}>{inner}</{tags[mark]}>")


def spelt(text: str, formulas: Collection[str], escape: Callable[[str], str], script: Callable[[str, str], str]) -> str:
    """A formula with a command that Unicode cannot spell stays as it was written."""

    def term(token: str, rest: Iterator[str]) -> str:
        if token == "{":
            return "".join(term(each, rest) for each in iter(lambda: next(rest, "}"), "}"))
        if token in ("_", "^"):
            return script(token, term(next(rest, ""), rest))
        spelling = _CHARACTERS.get(token, token)
        return escape(spelling) if spelling or not token else term(next(rest, ""), rest)

    def formula(source: str) -> str:
        tokens = _TOKEN.findall(source[1:-1])
        if any(token.startswith("\\") and token not in _CHARACTERS for token in tokens):
            return escape(source)
        return term("{", iter(tokens))

    return "".join(formula(piece) if is_formula else escape(piece) for piece, is_formula in pieces(text, formulas))
