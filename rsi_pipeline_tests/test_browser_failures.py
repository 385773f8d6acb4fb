import asyncio
import importlib
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.async_api import async_playwright

import rsi_pipeline
from rsi_pipeline.triage import recordings
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.browser import QUIET, chromium

NOTE = "I once led a choir."
SHOWS = {
    "maintenance": ("page", "scheduled maintenance"),
    "bot_check": ("page", "verify you are human"),
    "stalled_load": ("network", "GET /alder/form.js (script) is still waiting"),
    "failed_resource": ("network", "GET /alder/form.js (script) failed: HTTP 404"),
    "options_changed": ("page", "Office [list: Leeds (North), Hull Docks, York Central]"),
    "script_error": ("console", "uncaught: ReferenceError: settings is not defined"),
    "unclear_success": ("network", "POST /alder/submit (document) succeeded: HTTP 200"),
}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "agents/form_filler")
    agent = importlib.import_module("agent")
    monkeypatch.setattr(agent, "PATIENCE_MS", 1500)
    with agent.jobsite.serving() as agent.site:
        yield agent
    del sys.modules["agent"], sys.modules["jobsite"]


def test_a_live_page_and_its_saved_trace_give_the_same_evidence(lane, example, rsi, tmp_path):
    with chromium() as browser:
        for fault in SHOWS:
            with browser.new_context() as context:
                context.tracing.start(screenshots=True, snapshots=True)
                page, url = context.new_page(), f"{example.site}/alder/apply?fault={fault}"
                with (
                    pytest.raises(example.NotSent),
                    rsi_pipeline.watch(lane.folder, page=page, key=fault, timeout=60),
                ):
                    example.fill_in(page, url, "Office", "Leeds", NOTE)
                context.tracing.stop(path=tmp_path / f"saved/{fault}.zip")
    live = {failure.key: failure for failure in lane.stored()}
    for _ in range(2):
        assert rsi("triage", "label", lane.folder, "saved", "--json").json["read"] == 7
    saved = [failure for failure in lane.stored() if failure.process == "a saved file"]
    assert (len(saved), len({failure.error for failure in live.values()})) == (7, 2)
    for failure in saved:
        (kind, line), twin = SHOWS[failure.key], live[failure.key].evidence
        assert line in "\n".join(getattr(twin, kind))
        assert (failure.evidence.page, failure.evidence.console) == (twin.page, twin.console)
        assert sorted(failure.evidence.network) == sorted(twin.network)
        assert (failure.site, len(twin.screenshots)) == ("127.0.0.1", 1)
    everything = "".join(failure.model_dump_json() for failure in lane.stored())
    assert ("choir" in everything, "Example Applicant" in everything) == (False, False)


def test_async_pages_are_watched_and_what_was_sent_is_hidden(lane, example, endpoint):
    lane.configure(vision=True)

    @rsi_pipeline.watch(lane.folder, timeout=60)
    async def apply(page):
        rsi_pipeline.watch_page(page, screenshots=True)
        await page.goto(f"{example.site}/birch/apply")
        await page.get_by_label("Name").fill("Ada Lovelace")
        await page.get_by_role("button", name="Send").click()
        await page.get_by_text("Thank you, Ada").wait_for()
        raise ValueError("Ada was thanked")

    async def main():
        async with async_playwright() as playwright:
            options = {"executable_path": shutil.which("chromium"), "args": QUIET}
            await apply(await (await playwright.chromium.launch(**options)).new_page())

    with chromium(), ThreadPoolExecutor() as pool, pytest.raises(ValueError, match="Ada"):
        pool.submit(asyncio.run, main()).result()
    (stored,) = lane.stored()
    assert "Application received. Thank you, [TYPED]." in stored.evidence.page
    assert stored.evidence.url.endswith("/birch/submit")
    assert stored.error == "ValueError: [TYPED] was thanked"
    _, *pictures = endpoint.requests[0].body["messages"][1]["content"]
    assert {part["image_url"]["url"][:27] for part in pictures} == {"data:image/jpeg;base64,/9j/"}


@pytest.mark.parametrize("state", ["spinning", "closed"])
def test_a_page_that_cannot_be_read_still_gives_a_failure(lane, state):
    with chromium() as browser:
        page = browser.new_page()
        with pytest.raises(KeyError), rsi_pipeline.watch(lane.folder, page=page, timeout=60):
            if state == "closed":
                page.close()
            else:
                page.evaluate("setTimeout(() => { for (;;); })")
                page.wait_for_timeout(200)
            raise KeyError
    assert [each.evidence.page for each in lane.stored()] == [["(The page cannot be read.)"]]


def test_hidden_and_editable_fields_are_private_and_a_pages_own_words_are_not(lane, example):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{example.site}/elm/apply")
        with pytest.raises(KeyError), rsi_pipeline.watch(lane.folder, page=page, timeout=60):
            page.evaluate("""fetch("x", {method: "POST", body: '{"status": "failed"}'})""")
            page.set_content(
                "<input hidden value='Zed Quorvath'><div contenteditable>Vornley Road</div>"
                f"<p>It failed for Zed%20Quorvath of Vornley Road.</p><p>{'long ' * 9999}</p>"
            )
            raise KeyError
    assert lane.stored()[0].evidence.page[:2] == ["[field]", "It failed for [TYPED] of [TYPED]."]


def test_a_bad_archive_is_named(lane, rsi, tmp_path, monkeypatch):
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    assert (
        "cut.zip is not a whole Playwright" in rsi("triage", "label", lane.folder, "cut.zip").error
    )
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("trace.trace", " " * 2_000_000)
    monkeypatch.setattr(recordings, "MAX_UNPACKED_BYTES", 1_000_000)
    assert (
        "large.zip unpacks to over 1 MB" in rsi("triage", "label", lane.folder, "large.zip").error
    )
