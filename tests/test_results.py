"""The committed exports give the tables that the manual prints."""

import re
from contextlib import chdir

import pytest

from tests.examples import PAGES, ROOT
from tests.store.lab import command
from tests.test_export import contents, readme_commands, unpacked

EXPORTS = re.findall(r"\]\((exports/\S+\.zip)\)", PAGES["results.md"])


def test_every_export_is_linked():
    assert {ROOT / "docs" / each for each in EXPORTS} == set(ROOT.glob("docs/exports/*")) != set()


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_rebuilds_its_table(export, tmp_path):
    archive = ROOT / "docs" / export
    assert not [name for name in contents(archive) if name.endswith(".safetensors")]
    with chdir(unpacked(archive, tmp_path)):
        report = command(*readme_commands()[0], "--format", "md")
    tables = re.findall(r"(?m)^\| :--.*\n(?:\|.*\n)+", report)  # the manual has headings of its own
    assert tables
    assert [table for table in tables if table not in PAGES["results.md"]] == []
