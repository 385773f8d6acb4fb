"""Fills in the queues and draws the traffic from a copy of Banking77.

Banking77 was labelled by PolyAI, and is licensed under CC BY 4.0.
"""

import csv
import json
import random
from pathlib import Path
from typing import Any

QUEUES = 20
MESSAGES = 800


def prepare(folder: Path, seed: int, data: Path | None) -> dict[str, Any]:
    if data is None:
        raise ValueError("support_routing needs --data, a folder with Banking77's train.csv")
    rows = _read(data / "train.csv" if data.is_dir() else data)
    rng = random.Random(seed)
    categories = list(dict.fromkeys(row["category"] for row in rows))
    queues = sorted(rng.sample(categories, min(QUEUES, len(categories))))
    traffic = [(n, row) for n, row in enumerate(rows) if row["category"] in queues]

    prompt = folder / "prompt.md"
    text = prompt.read_text("utf-8").replace("QUEUE_NAMES", ", ".join(queues))
    prompt.write_text(text, "utf-8")
    schema = {
        "type": "object",
        "properties": {"queue": {"type": "string", "enum": queues}},
        "required": ["queue"],
        "additionalProperties": False,
    }
    (folder / "output.json").write_text(json.dumps(schema, indent=2) + "\n")
    inputs = [
        {
            "id": f"message-{n}",
            "input": {"message": row["text"].strip()},
            "reference": {"queue": row["category"]},
        }
        for n, row in rng.sample(traffic, min(MESSAGES, len(traffic)))
    ]
    return {"inputs": inputs, "runner": {"output_schema": "output.json"}}


def _read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    if not rows or not all(row.get("text") and row.get("category") for row in rows):
        raise ValueError(f"{path} needs the columns text and category, filled in on every row")
    return rows
