import inspect
import re

import pytest

import cotune
from cotune_hw.core.vector.subset import subset
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_public_call_is_listed_with_its_arguments():
    page = (ROOT / "docs/reference/cli.md").read_text()
    for name in cotune.__all__:
        assert f"`{name}" in page
        if inspect.isfunction(call := getattr(cotune, name)):
            (listed,) = re.findall(rf"^\| `{name}\((.*?)\)`", page, re.MULTILINE)
            names = [it.partition("=")[0] for it in listed.split(", ") if it not in ("", "*")]
            assert set(names) == set(inspect.signature(call).parameters), name


def test_the_vector_page_lists_the_whole_subset():
    listed = set(re.findall(r"`(v[\w.]+)`", (ROOT / "docs/design/vectors.md").read_text("utf-8")))
    names = [it.name for it in subset(has_floats=True)]
    assert [it for it in names if not listed & {it, it.rpartition(".")[0]}] == []
