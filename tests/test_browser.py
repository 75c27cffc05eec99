import json
import shutil
import time

import pytest
from server import running_lab
from support import DELTALAB, needs


@needs("chromium")
def test_a_slider_redraws_its_figure_and_the_saved_notebook_keeps_it(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    with (
        running_lab(DELTALAB, tmp_path / "work", tmp_path) as lab,
        playwright.sync_playwright() as p,
    ):
        browser = p.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 9000})
        page.set_default_timeout(90_000)
        page.goto(f"{lab['url']}lab/tree/01_derive.ipynb?token={lab['token']}")
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
        page.locator(".noUi-handle").wait_for()
        page.get_by_text("Shown for: sample 150.").wait_for()
        figures = page.locator(".jp-OutputArea img")
        before = figures.last.get_attribute("src")
        page.locator(".noUi-handle").press("Home")
        page.get_by_text("Shown for: sample 0.").wait_for()
        assert figures.count() == 2 and figures.last.get_attribute("src") != before
        assert "Traceback" not in page.inner_text("body")

        page.keyboard.press("Control+s")
        path, deadline = tmp_path / "work" / "01_derive.ipynb", time.monotonic() + 60
        while "sample 0." not in path.read_text() and time.monotonic() < deadline:
            page.wait_for_timeout(200)
        browser.close()
    saved = json.dumps(json.loads(path.read_text())["cells"])
    assert "Shown for: sample 0." in saved and "widget-view" not in saved
