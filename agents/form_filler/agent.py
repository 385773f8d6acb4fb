"""Fills in job applications. Run it: python agent.py --fault maintenance --times 3"""

import argparse
import json
import logging
import os
import secrets
import shutil
import sys
from pathlib import Path

import httpx
import jobsite
from playwright.sync_api import Browser, Page, sync_playwright
from playwright.sync_api import TimeoutError as TookTooLong

import rsi_pipeline

FOLDER = Path(__file__).parent
APPLICANT = {"name": "Example Applicant", "email": "applicant@example.com"}
EXPERIENCE = "Six years in customer service, and two as a team lead."
PATIENCE_MS = 2500
log = logging.getLogger("form_filler")


class NotSent(Exception):
    pass


def fill_in(page: Page, url: str, label: str, wanted: str, note: str) -> None:
    page.set_default_timeout(PATIENCE_MS)
    log.info("Opening the form")
    page.goto(url, wait_until="domcontentloaded", timeout=30_000)
    try:
        log.info("Choosing %s for %s", wanted, label)
        page.get_by_label(label).select_option(label=wanted)
    except TookTooLong:
        raise NotSent("could not find the option") from None
    for name, value in (APPLICANT | {"note": note}).items():
        page.get_by_label(name).fill(value)
    log.info("Clicking on Send")
    page.get_by_role("button", name="Send application").click()
    try:
        page.get_by_text("Application received").wait_for()
    except TookTooLong:
        raise NotSent("could not find the confirmation") from None


def apply(browser: Browser, site: str, name: str, fault: str, writes: bool = False) -> None:
    form = jobsite.FORMS[name]
    asked = {"role": form["role"], "experience": EXPERIENCE}
    job = f"{name} {secrets.token_hex(4)}"
    note = write_note(asked) if writes else EXPERIENCE
    # The watch goes inside the page's life, so that a failure finds the page still open.
    with (
        browser.new_page() as page,
        rsi_pipeline.watch(FOLDER, page=page, site=name, key=job, input=asked),
    ):
        fill_in(page, f"{site}/{name}/apply?fault={fault}", form["label"], form["options"][0], note)


def write_note(asked: dict[str, str]) -> str:
    prompt = (FOLDER / "prompt.md").read_text().format(**asked)
    body = {"model": os.environ.get("RSI_MODEL", "local"), "max_tokens": 400}
    body["messages"] = [{"role": "user", "content": prompt}]
    reply = httpx.post(f"{os.environ['RSI_API_BASE']}/chat/completions", json=body, timeout=600)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--form", choices=list(jobsite.FORMS), default="alder")
    parser.add_argument("--fault", choices=jobsite.FAULTS, default="")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--write", action="store_true", help="have RSI_API_BASE write the note")
    parser.add_argument("--retry", action="store_true", help="read the failed jobs on stdin")
    given = parser.parse_args()
    names = [given.form] * given.times
    if given.retry:
        names = [failure["key"].split()[0] for failure in json.load(sys.stdin)["failures"]]
    logging.basicConfig(level=logging.WARNING)
    log.setLevel(logging.INFO)
    with jobsite.serving() as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in names:
            try:
                apply(browser, site, name, given.fault, given.write)
                print(f"{name}: sent")
            except NotSent as error:
                print(f"{name}: {error}")


if __name__ == "__main__":
    main()
