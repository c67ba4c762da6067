"""The viewer, in headless Chromium."""

import re
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from helpers import encoded, program
from playwright.sync_api import expect, sync_playwright
from serving import CHROMIUM_FLAGS, Server, film, small, until

MARKUP = "<img src=x onerror=document.body.remove()>"
GREY = "document.getElementById('film').getContext('2d').getImageData(60, 90, 1, 1).data[0]"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory, model):
    """Serve the shipped model, with its positive class renamed to one that needs a caution."""
    folder = shutil.copytree(model.folder, tmp_path_factory.mktemp("model") / "renamed")
    spec = folder / "model.json"
    spec.write_text(spec.read_text().replace('"pneumonia"', '"bacterial"'))
    with Server(tmp_path_factory.mktemp("serve"), "--model", folder) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser, server):
    """Open the viewer on an empty worklist. It must raise no error and call no other host."""
    for study in server.studies(limit=200):
        server.http.delete(f"/v1/studies/{study['id']}")
    pages, errors, urls = [], [], []

    def visit(url=server.link, width=1440, height=900, **options):
        pages.append(
            page := browser.new_page(viewport={"width": width, "height": height}, **options)
        )
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.context.close()
    assert errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


@pytest.fixture
def add(server, chest, tmp_path):
    def add(**tags):
        receipt = server.upload(film(small(chest), tmp_path / "film.dcm", **tags))
        server.wait_until_read()
        return receipt

    return add


def test_signing_in_and_out(visit, server, add):
    add()
    page = visit(server.url)
    page.fill("#token", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in-problem")).to_contain_text("not the right one")
    assert "Placeholder" not in page.content()
    page.goto(server.link)
    expect(page.locator(".study")).to_have_count(1)
    assert server.token not in page.url
    page.click("#show-settings")
    page.click("#sign-out")
    expect(page.locator("#sign-in")).to_be_visible()


def test_a_dropped_folder_is_listed_and_names_stay_text(visit, chest, tmp_path):
    (folder := tmp_path / "films" / "deep").mkdir(parents=True)
    film(small(chest), folder / "IM1", PatientName=MARKUP, PatientID="<b>1</b>")
    (folder / "README.txt").write_text("no film")
    (picture := tmp_path / f"{MARKUP}.png").write_bytes(encoded(small(chest)))
    page = visit()
    expect(page.locator("#no-studies")).to_contain_text("No studies yet")
    drag = {"items": [], "files": [str(folder.parent), str(picture)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for stage in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": stage, "x": 700, "y": 400, "data": drag})
    expect(page.locator("#toast")).to_have_text("2 files added, 1 passed over as no film.")
    expect(page.locator(".study", has_text=MARKUP)).to_have_count(2)
    expect(page.locator("#name")).to_contain_text(MARKUP)
    expect(page.locator("#percent")).to_contain_text("%")
    page.set_input_files("#folder", folder.parent)
    expect(page.locator("#toast")).to_contain_text("1 already here")
    assert page.locator("img[src=x]").count() == 0


def test_one_added_film_takes_the_place_of_the_open_study(visit, chest, tmp_path):
    page = visit()
    expect(page.locator("#no-studies")).to_be_visible()
    for name in ("First", "Second"):
        page.set_input_files("#files", film(small(chest), tmp_path / name, PatientName=name))
        expect(page.locator("#name")).to_have_text(name)


def test_the_list_is_live_searched_and_paged(visit, server, tmp_path):
    page = visit()
    expect(page.locator("#no-studies")).to_be_visible()
    for number in range(52):
        tags = {"PatientName": f"Placeholder^No{number:02}"}
        server.upload(film(np.zeros((4, 4), np.uint8), tmp_path / "film", **tags))
    expect(page.locator("#groups .uncertain b")).to_have_text("52")
    expect(page.locator(".study")).to_have_count(50)
    page.locator(".study").last.click()
    expect(page.locator("#name")).to_have_text("Placeholder, No02")
    expect(page.locator("#summary")).to_contain_text("too small to read")
    expect(page.locator("#verdict")).to_have_text("Not analysed")
    page.keyboard.press("j")
    expect(page.locator("#name")).to_have_text("Placeholder, No01")
    expect(page.locator("#page")).to_have_text("Page 2")
    page.keyboard.press("k")
    expect(page.locator("#name")).to_have_text("Placeholder, No02")
    page.keyboard.type("/no07")
    expect(page.locator(".study")).to_have_text([re.compile("No07.*2024-02-29.*PLACEHOLDER-1")])


def test_reading_a_film_by_keyboard_and_mouse(visit, server, add, chest):
    add(PatientAge="200Y")
    record = server.studies()[0]["lead"]["record"]
    page = visit()
    expect(page.locator(".study")).to_have_count(1)
    page.keyboard.press("j")
    expect(page.locator("#summary")).to_have_text(record["summary"])
    expect(page.locator("#doubts")).to_contain_text("outside the validated")
    expect(page.locator("#lungs")).to_be_visible()
    expect(page.locator(".box")).to_have_count(len(record["regions"]))
    plate, grey = page.locator("#plate"), int(small(chest)[90, 60])
    assert page.evaluate(GREY) == grey
    fitted = plate.bounding_box()

    page.keyboard.press("i")
    until(lambda: abs(page.evaluate(GREY) - (255 - grey)) <= 1)
    page.keyboard.press("i")
    page.mouse.move(700, 400)
    page.mouse.down(button="right")
    page.mouse.move(700, 420)
    page.mouse.up(button="right")
    until(lambda: page.evaluate(GREY) == grey - 20)
    page.keyboard.press("+")
    zoomed = plate.bounding_box()
    assert zoomed["width"] == pytest.approx(1.3 * fitted["width"], abs=1)
    page.mouse.down()
    page.mouse.move(740, 420)
    page.mouse.up()
    assert plate.bounding_box()["x"] == pytest.approx(zoomed["x"] + 40, abs=1)
    page.keyboard.press("0")
    assert (plate.bounding_box(), page.evaluate(GREY)) == (fitted, grey)

    page.keyboard.type("lre")
    expect(page.locator("#lungs")).to_be_hidden()
    expect(page.locator("#boxes")).to_be_hidden()
    expect(page.locator("#method-note")).to_contain_text(f"speaks for “{record['label']}”")
    page.fill("#strength", "80")
    expect(page.locator("#heat")).to_have_css("opacity", "0.8")

    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1
    page.emulate_media(media="print")
    report = page.inner_text("body")
    assert all(part in report for part in ("Placeholder, Pat", record["summary"], "not a cleared"))
    assert "no guide to antibiotics" in report
    assert "Add films" not in report
    page.keyboard.press("Escape")
    assert "Placeholder" not in page.inner_text("body")  # a closed study is not printed


def test_labelling_exporting_and_deleting(visit, server, add):
    add(PatientID="KEPT")
    add(PatientID="GONE")
    page = visit()
    page.locator(".study", has_text="GONE").click()
    expect(page.locator("#facts")).to_contain_text("GONE")
    page.keyboard.press("a")
    expect(page.locator("#label-note")).to_contain_text("Agreed")
    page.get_by_role("button", name="Correct to").click()
    expect(page.locator("#label-note")).to_contain_text("Corrected")
    lead = server.studies(search="gone")[0]["lead"]
    assert lead["confirmed_label"] != lead["record"]["label"]
    with page.expect_download() as download:
        page.click("#export")
    (row,) = zipfile.ZipFile(download.value.path()).read("labels.csv").decode().splitlines()[1:]
    assert f",{lead['confirmed_label']},GONE," in row

    server.http.put(f"/v1/films/{lead['id']}/label", json={"label": "bacterial"})
    expect(page.locator("#worklist")).to_contain_text(re.compile("✓ Bacterial.*antibiotics", re.S))

    page.keyboard.press("Delete")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator(".study")).to_have_text([re.compile("KEPT")])
    page.click("#show-settings")
    page.fill("#days", "30")
    page.keyboard.press("Enter")
    until(lambda: server.http.get("/v1/retention").json() == {"days": 30})


def test_on_a_tablet(visit, server, add):
    add(StudyInstanceUID="1.2", ViewPosition="LL")
    study = add(StudyInstanceUID="1.2", ViewPosition="PA")["study"]
    opened = server.http.get(f"/v1/studies/{study}").json()
    opened["study"]["lead"]["record"] |= {"positive": True, "uncertain": False}
    page = visit(width=820, height=1180, has_touch=True, is_mobile=True)
    page.route(f"**/v1/studies/{study}", lambda route: route.fulfill(json=opened))
    page.tap(".study")
    expect(page.locator("#facts")).to_contain_text("PA")
    expect(page.locator("#plate")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#verdict")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 820
    width, devtools = (
        page.locator("#plate").bounding_box()["width"],
        page.context.new_cdp_session(page),
    )
    for stage, ends in (("touchStart", (380, 440)), ("touchMove", (350, 470)), ("touchEnd", ())):
        fingers = [{"x": x, "y": 400, "id": finger} for finger, x in enumerate(ends)]
        devtools.send("Input.dispatchTouchEvent", {"type": stage, "touchPoints": fingers})
    until(lambda: page.locator("#plate").bounding_box()["width"] == pytest.approx(2 * width, abs=2))
    page.locator("#films button").first.tap()
    expect(page.locator("#summary")).to_contain_text("view as LL")
    expect(page.locator("#flags")).to_have_text("Another film of this study: Signs of pneumonia.")
    expect(page.locator("#plate")).to_be_visible()
    page.tap("#close")
    expect(page.locator(".study")).to_be_visible()


def test_another_page_in_the_same_browser_can_neither_read_nor_post(visit, server, tmp_path):
    page = visit()
    expect(page.locator("#no-studies")).to_be_visible()
    other = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=other.serve_forever, daemon=True).start()
    page.goto(f"http://127.0.0.1:{other.server_port}/")
    refusals = 'http_requests_total{route="other",status="403"}'
    before = server.metric(refusals)
    attempt = """async (url) => {
        const body = new FormData();
        body.append("file", new Blob(["film"]), "film");
        const tries = [
            fetch(`${url}/v1/studies`, { credentials: "include" }),
            fetch(`${url}/v1/studies`, { method: "POST", body, mode: "no-cors" }),
        ];
        return (await Promise.allSettled(tries)).map(({ status }) => status);
    }"""
    assert page.evaluate(attempt, server.url) == ["rejected", "rejected"]
    until(lambda: server.metric(refusals) == before + 2)
    assert server.studies() == []
