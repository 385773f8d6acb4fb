"""Three rounds on generated members, merging each accepted edit. Run it again to resume."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
import yaml

from benchmarks.optimizer.tasks import Members
from rsi_pipeline.config import LOCAL
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.models import local

ROUNDS = 3
# One issue a round, so that each step of the slope is one edit; one week, so that it is current.
CONFIG = {
    "name": "members",
    "inputs": "inputs.jsonl",
    "runner": {"output_schema": "output.json"},
    "models": {"concurrency": 64},
    "search": {"issues": 1, "window_weeks": 1},
}


def main(
    out: Annotated[Path, typer.Argument(help="A folder for the agent, its store and the plot.")],
    seed: int = 0,
    members: Annotated[int, typer.Option(min=1, help="New members in each week.")] = 200,
    model: str = LOCAL,
    api_base: str | None = None,
) -> None:
    """Each week's traffic runs under that week's prompt. A last week follows the last merge."""
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "agent.yaml").exists():
        Members().write(out, seed)
        since = this_week() - ROUNDS * WEEK
        (out / "agent.yaml").write_text(yaml.safe_dump(CONFIG | {"since": since}))
    since = yaml.safe_load((out / "agent.yaml").read_text())["since"]
    with tempfile.TemporaryDirectory() as scratch:
        everyone, _ = Members((ROUNDS + 1) * members).write(Path(scratch), seed)

    def rsi(*arguments: str) -> str:
        command = [sys.executable, "-m", "rsi_pipeline", *arguments, "--model", model]
        return subprocess.run(
            command, cwd=out, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    with ExitStack() as servers:
        if model == LOCAL and not api_base:
            api_base = servers.enter_context(local.serve())
        address = ["--api-base", api_base] if api_base else []
        for number in range(ROUNDS + 1):
            week, saved = since + number * WEEK, out / f"week-{number}.json"
            if not saved.exists():
                rows = everyone[number * members : (number + 1) * members]
                lines = [json.dumps(row | {"time": f"{week}T00:00:00Z"}) + "\n" for row in rows]
                (out / "inputs.jsonl").write_text("".join(lines))
                last = ["backfill", ".", "--from", str(week), "--to", str(week)]
                saved.write_text(
                    rsi(*(["run", "."] if number < ROUNDS else last), "--json", *address)
                )
            result = json.loads(saved.read_text())
            if (result.get("proposal") or {}).get("state") == "open":
                (out / "prompt.md").write_text(result["candidate"]["prompt"], "utf-8")
            if outcome := result.get("verdict") or result.get("round"):
                status = outcome.get("status", "no candidate")
                print(f"Round {number + 1}: {status}. {outcome['reason']}")
    print(rsi("slope", ".", "--plot", "slope.png"))


if __name__ == "__main__":
    typer.run(main)
