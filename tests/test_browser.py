"""The notebooks in a real browser, under a real `deltalab lab`."""

import json
import shutil
import time
import zipfile

import pytest
from server import running_lab
from support import DELTALAB, needs

from deltalab import builder as b

SMALL = b.build([b.conv(2, 3), b.global_mean()], window=16, frame=3)
pytestmark = [needs("chromium"), pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens a notebook and runs all of it. Gives the page and the file."""
    playwright = pytest.importorskip("playwright.sync_api")
    home = tmp_path_factory.mktemp("lab")
    with running_lab(DELTALAB, home / "work", home) as lab, playwright.sync_playwright() as p:
        SMALL.save(home / "work" / "small.tflite")  # which is answered sooner
        browser = p.chromium.launch(executable_path=shutil.which("chromium"))

        def run_all(name):
            path = home / "work" / name
            path.write_text(
                path.read_text().replace('upload(\\"watch_valid', 'upload(\\"small.tflite')
            )
            page = browser.new_page(viewport={"width": 1300, "height": 9000})
            page.set_default_timeout(90_000)
            page.goto(f"{lab['url']}lab/workspaces/{name[:2]}/tree/{name}?token={lab['token']}")
            page.get_by_text("| Idle").wait_for()
            page.get_by_role("menuitem", name="Run", exact=True).click()
            page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
            return page, path

        yield run_all
        browser.close()


def saved_with(text, page, path):
    page.keyboard.press("Control+s")
    deadline = time.monotonic() + 60
    while text not in path.read_text() and time.monotonic() < deadline:
        page.wait_for_timeout(200)
    saved = json.dumps(json.loads(path.read_text())["cells"])
    assert text in saved
    return saved


def box_of(page, label):
    row = page.locator(".widget-hbox", has=page.get_by_text(label, exact=True))
    return row.locator("input")


def test_a_slider_redraws_its_figure_and_the_saved_notebook_keeps_it(opened):
    page, path = opened("01_derive.ipynb")
    page.locator(".noUi-handle").wait_for()
    page.get_by_text("Shown for: sample 150.").wait_for()
    figures = page.locator(".jp-OutputArea img")
    before = figures.last.get_attribute("src")
    page.locator(".noUi-handle").press("Home")
    page.get_by_text("Shown for: sample 0.").wait_for()
    assert figures.count() == 2 and figures.last.get_attribute("src") != before
    assert "widget-view" not in saved_with("Shown for: sample 0.", page, path)
    box_of(page, "sample").fill("-1")
    page.get_by_text("Give a whole number from 0 to 199.").wait_for()
    assert "Traceback" not in page.inner_text("body")
    page.close()


def test_a_download_is_for_the_settings_on_the_screen_also_after_a_reload(opened):
    page, path = opened("10_your_model.ipynb")
    link = page.locator("a[download]")

    def about():
        with page.expect_download() as download:
            link.click()
        return zipfile.ZipFile(download.value.path()).read("model_about.txt").decode()

    link.wait_for()
    box_of(page, "RAM budget").press_sequentially("5 KB")
    assert "within 5,120 B" in about()

    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    assert box_of(page, "RAM budget").input_value() == "5 KB"
    box_of(page, "stride").fill("8")
    assert "at stride 8 within 5,120 B" in about()
    page.get_by_text("small at stride 8 within 5,120 B").wait_for()
    assert "application/zip" not in saved_with("at stride 8 within", page, path)

    step = page.locator(".jp-CodeCell", has_text="def answer(")
    step.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    step.locator(".jp-OutputArea .jp-RenderedHTML", has_text="at stride 8 within").wait_for()
    box_of(page, "stride").fill("4")
    assert "at stride 4 within" in about() and link.count() == 1
    page.close()
