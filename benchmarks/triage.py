"""How well failures are labelled, and what watching costs a run that succeeds."""

import importlib
import json
import logging
import os
import shutil
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from scipy.stats import binomtest

import rsi_pipeline
from rsi_pipeline.cli.options import ApiBase, Model
from rsi_pipeline.config import shipped
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.failures import Evidence, Failure, Label
from rsi_pipeline.session import Session
from rsi_pipeline.triage.labels import label_of

EXAMPLE = shipped.ROOT / "agents/form_filler"
TUNING_FORMS = ("alder", "birch", "hazel", "ivy", "juniper")  # the prompt was worded on these
KINDS = ("logs", "network", "console", "page")
ARMS = {"everything": KINDS, "error": ()} | {kind: (kind,) for kind in KINDS}
app = typer.Typer(add_completion=False)


@app.command()
def labels(
    out: Path,
    tuning: Annotated[bool, typer.Option(help="Use the tuning forms.")] = False,
    arm: Annotated[list[str] | None, typer.Option(help=", ".join(ARMS))] = None,
    model: Model = None,
    api_base: ApiBase = None,
) -> None:
    """Fails each form in each way in a real browser, and labels with each kind of context."""
    out.mkdir(parents=True, exist_ok=True)
    saved = out / f"{'tuning' if tuning else 'test'}.json"
    if not saved.exists():
        saved.write_text(json.dumps(_fail_in_a_browser(tuning)))
    cases = [(cause, Failure(**failure)) for cause, failure in json.loads(saved.read_text())]
    print("| Shown beside the error | Right | 95% interval | Tokens a label | Mistakes |")
    print("|---|--:|---|--:|---|")
    with Session(load_agent(EXAMPLE, model, api_base), home=out.resolve()) as session:
        for name in arm or ARMS:
            shown = [_with_only(failure, ARMS[name]) for _, failure in cases]
            found = session.gateway.map(
                lambda f: label_of(session.agent.config, session.gateway, f), shown, name
            )
            print(_row(name, [cause for cause, _ in cases], found), flush=True)


@app.command()
def overhead(calls: int = 20_000) -> None:
    """Times a watched call that logs three lines and succeeds, against a 100 ms task."""
    log = logging.getLogger("task")
    log.setLevel(logging.INFO)
    log.propagate = False

    def task() -> None:
        for step in range(3):
            log.info("Step %d", step)

    def timed(function: Any, times: int) -> float:
        start = time.perf_counter()
        for _ in range(times):
            function()
        return (time.perf_counter() - start) / times

    with TemporaryDirectory() as home:
        os.environ["RSI_HOME"] = home
        bare = timed(task, calls)  # first, since the first watch hooks into logging
        added = timed(rsi_pipeline.watch(EXAMPLE, site="shop")(task), calls) - bare
        whole = statistics.median(timed(lambda: time.sleep(0.1), 1) for _ in range(9))
        print(f"Watching adds {added * 1e6:.0f} µs: {added / whole:.3%} of a 100 ms task.")
        sys.stdout.flush()
        shutil.rmtree(home)
        os._exit(0)  # or the count of these runs would be written at exit


def _fail_in_a_browser(tuning: bool) -> list[tuple[str, Any]]:
    """Through `watch`, as the example does it. With no model at hand it only stores."""
    from playwright.sync_api import sync_playwright

    sys.path.insert(0, str(EXAMPLE))
    agent, jobsite = map(importlib.import_module, ("agent", "jobsite"))
    agent.log.setLevel(logging.INFO)
    cases, before = [], dict(os.environ)
    with TemporaryDirectory() as home, jobsite.serving() as site, sync_playwright() as playwright:
        os.environ |= {"RSI_HOME": home, "RSI_MODEL": "local", "RSI_API_BASE": ""}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with Session(load_agent(EXAMPLE)) as session:
            for name in (name for name in jobsite.FORMS if (name in TUNING_FORMS) == tuning):
                for fault in jobsite.FAULTS:
                    with suppress(agent.NotSent):
                        agent.apply(browser, site, name, fault)
                    cases.append(fault.upper())
            stored = session.store.failures.unlabelled(datetime.now(UTC), len(cases))
    os.environ.clear()
    os.environ.update(before)
    return [(c, f.model_dump(mode="json")) for c, f in zip(cases, stored, strict=True)]


def _with_only(failure: Failure, kinds: tuple[str, ...]) -> Failure:
    return failure.but(evidence=Evidence(**failure.evidence.model_dump(include=set(kinds))))


def _row(name: str, causes: list[str], found: list[Label | None]) -> str:
    given = [label.cause if label else "no answer" for label in found]
    wrong = Counter(f"{a} as {b}" for a, b in zip(causes, given, strict=True) if a != b)
    right = len(causes) - wrong.total()
    low, high = binomtest(right, len(causes)).proportion_ci(method="wilson")
    tokens = statistics.mean(label.tokens for label in found if label)
    mistakes = ", ".join(f"{text} ({n})" for text, n in wrong.most_common(4))
    share = f"{right} of {len(causes)} | {low:.0%} to {high:.0%}"
    return f"| {name} | {share} | {tokens:.0f} | {mistakes} |"


if __name__ == "__main__":
    app()
