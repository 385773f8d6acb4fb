"""Generates customers' questions, and plants one stale line in the prompt."""

import json
import random
from pathlib import Path
from typing import Any

import yaml

TODAY, STALE = "30 days", "14 days"
CUSTOMERS, SHARE = 150, 0.3  # the share that asks about returns
QUESTIONS = yaml.safe_load(Path(__file__).with_name("questions.yaml").read_text("utf-8"))


def prepare(folder: Path, seed: int, data: Path | None) -> dict[str, Any]:
    if data:
        raise ValueError("store_help generates its questions, and takes no --data")
    prompt = folder / "prompt.md"
    prompt.write_text(prompt.read_text("utf-8").replace(TODAY, STALE), "utf-8")
    write_schema(folder)
    inputs = generate(seed, CUSTOMERS, TODAY, SHARE)
    return {"inputs": inputs, "runner": {"output_schema": "output.json"}}


def write_schema(folder: Path) -> None:
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
    closed = {"required": ["answer"], "additionalProperties": False}
    (folder / "output.json").write_text(json.dumps(schema | closed, indent=2) + "\n")


def generate(seed: int, customers: int, often: str, share: float) -> list[dict[str, Any]]:
    """No two customers ask alike. A `share` of them ask for the figure `often`."""
    rng, policies, asked = random.Random(seed), QUESTIONS["policies"], dict[str, str]()
    others = [figure for figure in policies if figure != often]
    while len(asked) < customers:
        figure = question = often if rng.random() < share else rng.choice(others)
        while question == figure or question in asked:
            form, item = rng.choice(policies[figure]), rng.choice(QUESTIONS["items"])
            question = rng.choice(QUESTIONS["openings"]) + form.format(item=item)
        asked[question] = figure
    return [
        {"id": f"customer-{seed}-{number}", "input": question, "reference": figure}
        for number, (question, figure) in enumerate(asked.items())
    ]
