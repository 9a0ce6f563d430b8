import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import MANUAL, headings, name_of, prose
from tests.support.fleets import ROOT

PAGES = {*MANUAL, *ROOT.glob("*.md")}
for folder in ("benchmarks", "deploy", "examples", "helm"):
    PAGES |= set((ROOT / folder).rglob("*.md"))


def anchors(page):
    """As GitHub makes them."""
    slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings(page.read_text())]
    return {f"{slug}-{n}" if (n := slugs[:at].count(slug)) else slug for at, slug in enumerate(slugs)}


def is_broken(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not (target.exists() and target.is_relative_to(ROOT)):
        return True
    return bool(parts.fragment) and target.suffix == ".md" and parts.fragment not in anchors(target)


def links(page):
    return re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page.read_text())))


@pytest.mark.parametrize("page", sorted(PAGES), ids=name_of)
def test_relative_links_and_anchors_lead_somewhere(page):
    assert [link for link in links(page) if is_broken(page, link)] == []


def test_every_page_is_in_a_section_and_in_the_index():
    index = ROOT / "docs/README.md"
    pages = {str(page.relative_to(index.parent)) for page in index.parent.rglob("*.md") if page != index}
    assert pages - set(links(index)) == set()
    assert {page.partition("/")[0] for page in pages} == {"start", "how-to", "reference", "explanation"}


def test_pages_that_code_and_alerts_name_exist():
    folders = ("benchmarks", "deploy", "helm", "scripts", "shared", "workers")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    texts = (path.read_text(errors="replace") for path in files if path.suffix != ".pyc")
    named = {link for text in texts for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text)}
    assert named
    assert [link for link in named if is_broken(ROOT / "README.md", link)] == []
