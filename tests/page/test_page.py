"""The live page, in headless Chromium."""

import dataclasses
import re
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from stallwatch._records import BreakerSnapshot, CallSnapshot, WaiterSnapshot
from tests.cli.live import SITE, shop
from tests.cli.staging import (
    NO_STACKS,
    Worker,
    group,
    holder,
    incident,
    pool,
    record,
    silent_worker,
    staged,
    stall,
)
from tests.support import free_port

expect.set_options(timeout=30_000)


# For the module only: while playwright runs, this thread has an event loop.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """An error in a script, or anything that the page's policy blocks, fails the test."""
    with browser.new_context(http_credentials={"username": "", "password": "dummy"}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "net::" in said.text or faults.append(said.text))
        yield page
    assert not faults


def stalled_worker(name="tools", **fields):
    now = time.time()
    full = pool(
        name,
        leased=20,
        pending=7,
        site=name,
        holders=(holder(name, leases=15, target=name, timeouts={"read": None}),),
        waiters=(WaiterSnapshot(name, 7, 1.0),),
    )
    return Worker(
        pools=(full,),
        stalls=(stall(name, site=name),),
        incidents=[incident(20, None, stall(name))],
        history=[
            {"time": now - ago, "pools": {name: [20, 20, ago]}, "in_flight": 9}
            for ago in range(58, 0, -2)
        ],
        breakers=(record(BreakerSnapshot, name=name, state="open"),),
        tools=(record(CallSnapshot, name=name),),
        stacks=NO_STACKS | {"tasks": [group(1, f"app{name}")]},
        **fields,
    )


def test_it_follows_a_real_stall_and_loads_nothing_from_elsewhere(page, tmp_path):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with shop(tmp_path) as service:
        page.goto(service.url)
        expect(page.locator("h1")).to_have_text("No stall.")

        service.stall()
        expect(page.locator("h1")).to_contain_text("on the pool tools")
        expect(page).to_have_title(re.compile("^stalled"))
        expect(page.locator(".verdict")).to_contain_text(SITE)
        for text in ("3 of 3 in use", "5 waiting", "tool:fetch_stats"):
            expect(page.locator(".pool.stalled")).to_contain_text(text)

        service.heal()
        expect(page.locator("h1")).to_have_text("No stall.")
        expect(page.locator("#incidents").get_by_text(SITE).first).to_be_visible()
        page.get_by_role("button", name="From the latest incident").click()
        expect(page.locator(".stacks")).to_contain_text(SITE)
    assert all(url.startswith(service.url) for url in asked)


def test_names_stay_text(page):
    odd = '</h3><img src=x onerror=alert(1)><a href="//evil.test">\'&amp;'
    with staged(stalled_worker(odd, service=odd)) as url:
        policy = page.goto(url).headers["content-security-policy"]
        page.get_by_role("button", name="Take stacks now").click()
        for part in (".masthead", "h1", ".holders", ".pair", "#incidents", ".doctor", ".stacks"):
            expect(page.locator(part)).to_contain_text(odd)
        assert page.locator("main img, main a").count() == 0
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_bars_and_charts_show_the_wedged_worker(page):
    with staged(Worker(pools=(pool(leased=1),)), stalled_worker(), silent_worker()) as url:
        page.goto(url)
        expect(page.locator("h1")).to_contain_text("in 1 of 3 workers")
        expect(page.locator(".verdict")).to_contain_text("Worker 2 did not answer")
        expect(page.locator(".workers")).to_contain_text("worker 1: 20 of 20, 7 waiting")
        held, whole = (
            page.locator(f".bar {part}").bounding_box() for part in (".holder0", ".free")
        )
        assert held["width"] / whole["width"] == pytest.approx(15 / 20, abs=0.01)
        waiting = page.locator(".chart.wait")
        expect(waiting).to_contain_text("peak 58")
        waiting.locator("svg").hover()
        expect(waiting).to_contain_text(re.compile(r"\d+ at \d\d:\d\d:\d\d"))


def test_it_keeps_the_last_picture_and_what_is_open_while_the_service_restarts(page):
    worker, port = stalled_worker(), free_port()
    with staged(worker, port=port) as url:
        page.goto(url)
        page.locator(".doctor summary").click()
    expect(page.get_by_role("alert")).to_contain_text("The service does not answer.")
    expect(page.locator("h1")).to_contain_text("Stalled")
    worker.snapshot = dataclasses.replace(worker.snapshot, stalls=())
    with staged(worker, port=port):
        expect(page.locator("h1")).to_contain_text("No stall")
        expect(page.get_by_role("alert")).to_have_text("")
        expect(page.get_by_text("have no read timeout")).to_be_visible()


def test_behind_a_token_it_opens_on_the_service_in_trouble(page):
    with staged(Worker("mail"), stalled_worker(), host="0.0.0.0", token="dummy") as url:
        page.goto(url)
        expect(page.locator("h1")).to_contain_text("Stalled")
        page.get_by_role("button", name="mail").click()
        expect(page.locator("h1")).to_have_text("No stall.")


CONTRASTS = """() => {
  const pixel = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const rgba = (colour) => {
    pixel.clearRect(0, 0, 1, 1);
    pixel.fillStyle = colour;
    pixel.fillRect(0, 0, 1, 1);
    return [...pixel.getImageData(0, 0, 1, 1).data].map((part) => part / 255);
  };
  const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (element) => {
    const colour = rgba(getComputedStyle(element).backgroundColor);
    return colour[3] ? colour : behind(element.parentElement);
  };
  return [...document.querySelectorAll("#page *")]
    .filter((element) => element.firstChild?.nodeType === Node.TEXT_NODE)
    .map((element) => light(rgba(getComputedStyle(element).color)) / light(behind(element)));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_readable_in_both_schemes_and_on_a_phone(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 375, "height": 700})
    with staged(stalled_worker("x" * 120)) as url:
        page.goto(url)
        expect(page.locator(".pool")).to_be_visible()
        ratios = page.evaluate(CONTRASTS)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert min(ratio if scheme == "dark" else 1 / ratio for ratio in ratios) >= 4.5
