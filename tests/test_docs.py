"""The links between the pages lead somewhere, and so do the paths of source files that they name."""

import re

import pytest
from support.running import ROOT

import sphyra

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or anchor in anchors_of(linked)
    for path in re.findall(r"`((?:align|index|kernelkit|mapper|scripts|sphyra|tests)/[\w/.]*)`", text):
        assert (ROOT / path).exists()


def test_the_citation_has_this_version():
    assert f"\nversion: {sphyra.__version__}\n" in (ROOT / "CITATION.cff").read_text()
