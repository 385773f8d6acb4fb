"""Each task writes an agent's prompt, rubric and output schema, and gives its rows."""

import json
import random
import re
import runpy
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from unicodedata import normalize

import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import as_text
from rsi_pipeline.config.settings import read_text
from rsi_pipeline.config.shipped import ROOT
from rsi_pipeline.core.prompts import placeholders
from rsi_pipeline.loop.ingest.readers.csv_files import csv_rows

Rows = list[dict[str, Any]]
TRAFFIC, TEST_ROWS = 800, 200
LEAST_ROWS = 20
MOST_LABELS = 200
PLAIN_PROMPT = """Choose the one label that fits the text.

The labels: LABELS

Reply in JSON: {"label": "<name>"}

Text: {text}
"""


class Task(Protocol):
    @property
    def name(self) -> str: ...

    def write(self, folder: Path, seed: int) -> tuple[Rows, Rows]:
        """Gives the production traffic and the final test."""


@dataclass(frozen=True)
class Routing:
    data: Path
    name = "support_routing"

    def write(self, folder: Path, seed: int) -> tuple[Rows, Rows]:
        traffic = _example(self.name, folder)["prepare"](folder, seed, self.data)["inputs"]
        queues = json.loads((folder / "output.json").read_text())["properties"]["queue"]["enum"]
        rows = [r for r in labelled(self.data / "test.csv", "text", "category") if r[1] in queues]
        test = random.Random(seed).sample(rows, min(TEST_ROWS, len(rows)))
        return traffic, _inputs("test", test, "message", "queue")


@dataclass(frozen=True)
class Members:
    """Three fields that code checks, so that no judge's error enters the comparison."""

    name = "user_understanding"
    fields = ("work_type", "seniority", "location")
    traffic: int = 300

    def write(self, folder: Path, seed: int) -> tuple[Rows, Rows]:
        generate = _example(self.name, folder)["generate"]
        rows = generate(folder, seed, list(self.fields), self.traffic + TEST_ROWS)
        _ask_for_values_only(folder)
        return rows[: self.traffic], rows[self.traffic :]


@dataclass(frozen=True)
class Labelled:
    """A user's own CSV file, with a text and a label on each row."""

    file: Path
    text: str
    label: str
    prompt: Path | None

    @property
    def name(self) -> str:
        return self.file.stem

    def write(self, folder: Path, seed: int) -> tuple[Rows, Rows]:
        # A text that came twice could be both trained on and tested on.
        read = _one_spelling(labelled(self.file, self.text, self.label))
        rows = list({_plain(text): (text, label) for text, label in read}.values())
        labels = sorted({label for _, label in rows})
        if len(rows) < LEAST_ROWS or not 2 <= len(labels) <= MOST_LABELS:
            raise RsiError(
                f"{self.file} has {len(rows)} different texts and {len(labels)} labels. "
                f"It needs at least {LEAST_ROWS} texts, and 2 to {MOST_LABELS} labels."
            )
        prompt = read_text(self.prompt) if self.prompt else PLAIN_PROMPT
        if set(placeholders(prompt)) - {"{text}"}:
            raise RsiError(f"{self.prompt} may have no placeholder but {{text}}.")
        (folder / "prompt.md").write_text(prompt.replace("LABELS", ", ".join(labels)), "utf-8")
        schema = {"type": "object", "properties": {"label": {"type": "string", "enum": labels}}}
        schema |= {"required": ["label"], "additionalProperties": False}  # type: ignore[dict-item]
        (folder / "output.json").write_text(json.dumps(schema))
        check = {"output": "label", "check": {"kind": "equals", "reference": "label"}}
        dimension = {"name": "label", "description": "The label is the right one."} | check
        (folder / "rubric.yaml").write_text(yaml.safe_dump({"dimensions": [dimension]}))

        random.Random(seed).shuffle(rows)
        cut = min(TEST_ROWS, len(rows) // 4)
        traffic, test = rows[cut : cut + TRAFFIC], rows[:cut]
        return _inputs("row", traffic, "text", "label"), _inputs("test", test, "text", "label")


def _example(name: str, folder: Path) -> dict[str, Any]:
    shutil.copyfile(ROOT / "agents" / name / "prompt.md", folder / "prompt.md")
    shutil.copyfile(ROOT / "rubrics" / f"{name}.yaml", folder / "rubric.yaml")
    return runpy.run_path(str(ROOT / "agents" / name / "example.py"))


def _ask_for_values_only(folder: Path) -> None:
    """Citations and explanations are not scored here, and would be most of each reply."""
    prompt, rubric, file = (folder / name for name in ("prompt.md", "rubric.yaml", "output.json"))
    prompt.write_text(re.sub(r"(?<=give its value),.*", ".", prompt.read_text()))
    rubric.write_text(rubric.read_text().replace(".value\n", "\n"))
    schema = json.loads(file.read_text())
    values = {name: field["properties"]["value"] for name, field in schema["properties"].items()}
    file.write_text(json.dumps(schema | {"properties": values}))


def labelled(path: Path, *columns: str) -> list[tuple[str, str]]:
    rows: list[tuple[str, str]] = []
    names = [column.strip().lower() for column in columns]
    for number, row in csv_rows(path, names[0]):
        if isinstance(row, Exception):
            raise RsiError(f"{path}, row {number}: {row}. Mend the row.")
        if not rows and names[1] not in row:
            raise RsiError(f"{path}, row {number}: no column {columns[1]}. See --label-column.")
        text, label = (as_text(row.get(name, "")).strip() for name in names)
        if not (text and label):
            missing = columns[bool(text)]
            raise RsiError(f"{path}, row {number}: it has no {missing}. Check the row and header.")
        rows.append((text, label))
    return rows


def _one_spelling(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """`Refund` and `refund.` are one label, under its commonest spelling."""
    counts = Counter(label for _, label in rows)
    spelling = {_plain(label): label for label, _ in reversed(counts.most_common())}
    return [(text, spelling[_plain(label)]) for text, label in rows]


def _plain(text: str) -> str:
    return " ".join(normalize("NFKC", text).casefold().rstrip(".").split())


def _inputs(prefix: str, rows: list[tuple[str, str]], given: str, wanted: str) -> Rows:
    return [
        {"id": f"{prefix}-{n}", "input": {given: text}, "reference": {wanted: label}}
        for n, (text, label) in enumerate(rows)
    ]
