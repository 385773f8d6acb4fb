"""Runs the example `event_desk` on a real model, with no runner, and tests its edit once more.

Every fourth dialogue of the data set is a test dialogue, which no step of the round is given.
"""

import argparse
import json
import random
import runpy
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from rsi_pipeline.config import shipped
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.ingest.readers.rows import to_trace
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.onboarding.starter import EXAMPLE_WEEKS, start
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.session import Session

EXAMPLE = runpy.run_path(str(shipped.ROOT / "agents/event_desk/example.py"))


def parted(data: Path, folder: Path, most: int) -> tuple[Path, list[Trace]]:
    """A file of the dialogues for the round, and one turn of each test dialogue."""
    dialogues, _ = EXAMPLE["read"](data)
    kept = folder / data.name
    kept.write_text("".join(json.dumps(d) + "\n" for n, d in enumerate(dialogues) if n % 4))
    shutil.copyfile(data.with_suffix(".schema.json"), kept.with_suffix(".schema.json"))
    turns = EXAMPLE["one_turn_each"](dialogues[::4])
    random.Random(0).shuffle(turns)  # the file is sorted by the kind of dialogue
    return kept, list(map(to_trace, turns[:most]))


def scores(run: Session, wording: Wording, rows: list[Trace]) -> list[float]:
    program = run.program.reworded(wording.rewordings)
    ask = partial(roll_out, program.last_answer, wording.prompt, scope="test")
    answers = zip(rows, run.gateway.map(ask, rows, "Test dialogues"), strict=True)
    return [run.judge.values(row, answer)["right_call"] or 0 for row, answer in answers]


def one_round(folder: Path, api_base: str | None, rows: list[Trace]) -> dict[str, Any]:
    started, weeks = time.monotonic(), [this_week() - n * WEEK for n in range(EXAMPLE_WEEKS)][::-1]
    with Session(load_agent(folder, None, api_base), home=folder / ".rsi") as run:
        loop.ingest(run, weeks)
        loop.score(run, weeks)
        loop.diagnose(run, weeks)
        for week in weeks:
            loop.count_issues(run, week)
        round_, trial = loop.find_candidate(run), loop.validate(run)
        found = {"round": round_.reason, "cost": str(run.store.ledger.spent())}
        if not (trial and trial.verdict):
            return found
        minutes, edit = round((time.monotonic() - started) / 60), trial.candidate
        sides = Wording(edit.baseline), Wording(edit.prompt, edit.rewordings)
        before, after = (scores(run, wording, rows) for wording in sides)
        return found | {
            "minutes": minutes,
            "rules": [f"{rule.describes} {rule.text}".strip() for rule in edit.rules],
            "verdict": trial.verdict.model_dump(include={"status", "reason", "gain", "fidelity"}),
            "test": {"rows": len(rows), "before": fmean(before), "after": fmean(after)},
            "won and lost": [
                sum(b < a for b, a in zip(*both, strict=True))
                for both in ((before, after), (after, before))
            ],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A service's dialogues, such as Events_2.jsonl.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--test-rows", type=int, default=100)
    parser.add_argument("--api-base", help="A local model that is served already.")
    parser.add_argument("--out", type=Path, default=Path(".rsi/dialogues"), help="Resumes from it.")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    kept, rows = parted(options.data, options.out, options.test_rows)
    gains, accepted = [], []
    for seed in options.seeds:
        folder = (options.out / f"{options.data.stem}_{seed}").resolve()
        if not folder.exists():
            start(folder, "event_desk", seed, kept)
        found = one_round(folder, options.api_base, rows)
        print(json.dumps({"seed": seed} | found), flush=True)
        gains.append(found["test"]["after"] - found["test"]["before"] if "test" in found else 0)
        accepted.append(gains[-1] * (found.get("verdict", {}).get("status") == "accepted"))
    print(f"The mean gain is {fmean(gains) * 100:+.1f}, with 0 for a seed that found no edit.")
    print(f"Counting only what the gate accepted, it is {fmean(accepted) * 100:+.1f}.")


if __name__ == "__main__":
    main()
