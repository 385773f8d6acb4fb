"""Asks `rsi test` about three prompts on Banking77, and holds each verdict against test rows."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer
import yaml

from benchmarks.optimizer.arms import WEEK
from benchmarks.optimizer.report import interval
from benchmarks.optimizer.tasks import Routing
from rsi_pipeline.config import LOCAL
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.round import ingest
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.session import Session

SEED, TRAFFIC = 0, 600
# Written from the training subjects of this seed, before any answer was seen.
DEFINITIONS = """What the less obvious queues are for:
- atm_support: which ATMs take the card, and where they are.
- card_swallowed: an ATM kept the card.
- declined_cash_withdrawal: an ATM refused to give cash.
- pending_cash_withdrawal: a withdrawal shows as pending, or has not shown yet.
- wrong_exchange_rate_for_cash_withdrawal: the rate or the amount of cash taken abroad is wrong.
- fiat_currency_support: which currencies can be held or exchanged.
- order_physical_card: how to get a real card, and where it is delivered.
- get_disposable_virtual_card: single-use cards.
- change_pin: the card's PIN. passcode_forgotten: the code or password for the app.
- top_up_by_card_charge: fees for topping up with a card.
- top_up_by_cash_or_cheque: paying in cash or cheques.
- pending_top_up: a top-up has not gone through yet.
- topping_up_by_card: how to top up with a card, or money from a card top-up has disappeared.
- automatic_top_up: topping up by itself when money runs low.
- transfer_timing: how long a transfer takes.
"""
SHORTCUT = """Keep it simple: anything about a top-up goes to automatic_top_up, and anything about \
cash or an ATM goes to atm_support.
"""


def changes_to(prompt: str) -> dict[str, tuple[str, list[str]]]:
    """Each prompt, with the options of its test."""
    opening = prompt.partition("\n\n")[0]
    return {
        "better": (prompt.replace("Reply in", f"{DEFINITIONS}\nReply in"), []),
        "worse": (prompt.replace("Reply in", f"{SHORTCUT}\nReply in"), []),
        "shorter": (prompt.replace(opening, "Route this bank message."), ["--not-worse", "5"]),
    }


def main(
    out: Annotated[Path, typer.Argument(help="A folder for the agent and its store.")],
    banking77: Annotated[Path, typer.Argument(help="Holds train.csv and test.csv.")],
    api_base: Annotated[str, typer.Option(help="Where the model is served.")],
    model: str = LOCAL,
) -> None:
    """Print each verdict beside the change on the test rows. Run it again to resume."""
    out.mkdir(parents=True, exist_ok=True)
    os.environ |= {"RSI_HOME": str(out / ".rsi"), "RSI_MODEL": model, "RSI_API_BASE": api_base}
    traffic, test = Routing(banking77).write(out, SEED)
    lines = [json.dumps(row | {"time": f"{WEEK}T00:00:00Z"}) + "\n" for row in traffic[:TRAFFIC]]
    (out / "inputs.jsonl").write_text("".join(lines))
    config = {"name": "router", "inputs": "inputs.jsonl", "traces": []}
    runner = {"runner": {"output_schema": "output.json"}}
    (out / "agent.yaml").write_text(yaml.safe_dump(config | runner))

    rows = [Trace(subject=row["id"], **row) for row in test]
    with Session(load_agent(out, model, api_base)) as run:
        ingest(run, [WEEK])
        changes, before = changes_to(run.program.baseline), _scores(run, run.program.baseline, rows)
        after = {name: _scores(run, prompt, rows) for name, (prompt, _) in changes.items()}
    print(f"The first prompt scores {fmean(before) * 100:.1f} on {len(rows)} test rows.\n")
    print("| Prompt | Verdict | Its gain | Subjects | On the test rows |\n|---|---|---|--:|---|")
    for name, (prompt, options) in changes.items():
        (file := out / f"{name}.md").write_text(prompt)
        verdict = _tested(out, "--prompt", str(file), *options)["verdict"]
        gain = _points(*(verdict["gain"][key] for key in ("mean", "low", "high")))
        differences = [new - old for old, new in zip(before, after[name], strict=True)]
        truth = _points(fmean(differences), *interval(differences))
        print(f"| {name} | {verdict['status']} | {gain} | {verdict['pairs_used']} | {truth} |")


def _points(mean: float, low: float, high: float) -> str:
    return f"{mean * 100:+.1f} ({low * 100:+.1f} to {high * 100:+.1f})"


def _scores(run: Session, prompt: str, rows: list[Trace]) -> list[float]:
    rollouts = run.gateway.map(partial(roll_out, run.program.runner, prompt), rows, "Test rows")
    values = map(run.judge.values, rows, rollouts)
    return [fmean(value or 0 for value in each.values()) for each in values]


def _tested(folder: Path, *options: str) -> Any:
    command = [sys.executable, "-m", "rsi_pipeline", "test", str(folder), "--json", *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


if __name__ == "__main__":
    typer.run(main)
