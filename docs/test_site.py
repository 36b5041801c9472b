"""Open the built manual in Chromium. Build it first: sphinx-build -W docs docs/_build"""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent
SITE = Path(os.environ.get("MOML_SITE", DOCS / "_build")).resolve()
VIGNETTES = [f"vignettes/{path.stem}" for path in sorted(DOCS.parent.glob("vignettes/*.md"))]
PAGES = [path.stem for path in sorted(DOCS.glob("*.md"))] + VIGNETTES

# The contrast ratio of each table cell's text with the nearest opaque background behind it.
CONTRASTS = """cells => cells.map(cell => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const luminance = ([r, g, b]) => [[r, 0.2126], [g, 0.7152], [b, 0.0722]]
        .reduce((sum, [value, weight]) => sum + weight * (value / 255) ** 2.2, 0.05);
    let behind = cell;
    while ((channels(getComputedStyle(behind).backgroundColor)[3] ?? 1) < 1)
        behind = behind.parentElement;
    const ratio = luminance(channels(getComputedStyle(cell).color))
        / luminance(channels(getComputedStyle(behind).backgroundColor));
    return Math.max(ratio, 1 / ratio);
})"""


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium")
    assert chromium, "Put chromium on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
            args=["--disable-background-networking", "--disable-component-update"],
        )
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.route("http*://**", lambda route: route.abort())
        yield page
        browser.close()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_the_window_and_its_images_load(page, name):
    page.goto((SITE / f"{name}.html").as_uri())
    assert page.locator("article h1").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("script[src^=http], link[rel=stylesheet][href^=http]").count() == 0


@pytest.mark.parametrize("name", VIGNETTES)
def test_a_vignette_was_executed_and_can_be_downloaded(page, name):
    page.goto((SITE / f"{name}.html").as_uri())
    assert page.locator(".cell_output table").count() > 0
    assert page.locator(".cell_output img").count() > 0
    link = page.get_by_role("link", name="Download as a notebook").evaluate("link => link.href")
    notebook = json.loads(Path(url2pathname(urlparse(link).path)).read_text("utf-8"))
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert len(code) == page.locator(".cell_input").count()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_summaries_and_tables_are_legible(page, theme):
    page.emulate_media(color_scheme=theme)
    page.goto((SITE / "guide.html").as_uri())
    assert min(page.locator(".cell_output :is(td, th)").evaluate_all(CONTRASTS)) > 4.5
