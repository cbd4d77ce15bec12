"""The manual's pages, and the files that they tell their reader to save."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in PATHS}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_CLASSES = {"lora.py": "LoRA", "recurring.py": "Recurring", "listed.py": "Listed", "weakest.py": "WeakestClass"}
_CLASSES |= {"spread.py": "Spread", "growing.py": "Growing", "distilled.py": "Distilled"}


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(PAGES[page]) if language in languages]


def example(name):
    [text] = re.findall(rf"[Ss]ave \w+ as\s`{re.escape(name)}`.*?```\w+\n(.*?)```", "".join(PAGES.values()), re.DOTALL)
    return text


def saved(folder, name, text=None):
    """As an experiment file names it."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text or example(name), encoding="utf-8")
    return f"{folder / name}:{_CLASSES[name]}"
