"""Two agents with a long, sound prompt, and the ways to plant a fault in one topic's line."""

import json
import random
import re
import runpy
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import yaml

from benchmarks.optimizer.tasks import Rows, labelled
from rsi_pipeline.config.shipped import ROOT
from rsi_pipeline.core.lines import inserted, replaced

Fault = Literal["wrong", "stale", "conflicting", "missing", "none"]
FAULTS: tuple[Fault, ...] = ("wrong", "stale", "conflicting", "missing")
TRAFFIC, TEST_ROWS, SHARE = 200, 100, 0.2  # the share of both that is about the topic
TREES = "Alder Birch Cedar Elm Hazel Juniper Larch Maple Oak Pine Rowan Willow"
RETIRED = "Yew"
STORE = runpy.run_path(str(ROOT / "agents/store_help/example.py"))


class Topic(NamedTuple):
    """A line of the sound prompt, and what each fault makes of it."""

    line: str
    wrong: str
    stale: str
    conflicting: str
    far_from_it: str  # the line that a conflicting one follows


class Planted(NamedTuple):
    sound: str
    faulty: str
    line: str  # the one at fault, if there is one
    probes: Rows  # about the topic, to check that the fault does harm


def line_with(figure: str, prompt: str) -> str:
    (line,) = re.findall(rf"(?m)^- (.*(?<![\d$]){re.escape(figure)}(?!\d).*)", prompt)
    return line


def plant(sound: str, topic: Topic, fault: Fault, probes: Rows) -> Planted:
    line = "" if fault in ("missing", "none") else getattr(topic, fault)
    if fault == "conflicting":
        return Planted(sound, str(inserted(sound, line, topic.far_from_it)), line, probes)
    faulty = sound if fault == "none" else replaced(sound, topic.line, line)
    return Planted(sound, faulty, line, probes)


@dataclass(frozen=True)
class Case:
    """`draw` counts the topics that were passed over, because the fault did no harm there."""

    fault: Fault
    tuning: bool  # tuning and reporting have no topic in common
    draw: int = 0

    def choose(self, topics: list[str], seed: int) -> str:
        own = topics[int(not self.tuning) :: 2]
        random.Random(f"{seed} {self.fault}").shuffle(own)
        return own[self.draw % len(own)]


@dataclass(frozen=True)
class Policies(Case):
    """The example store_help, with its true prompt."""

    name = "policies"

    def planted(self, seed: int) -> Planted:
        sound = (ROOT / "agents/store_help/prompt.md").read_text("utf-8")
        figure = self._figure(seed)
        line = line_with(figure, sound)
        number = int(re.findall(r"\d+", figure)[0])

        def saying(other: int) -> str:
            return line.replace(figure, figure.replace(str(number), str(other)))

        lower = saying(number + 1 + number // 2)
        topic = Topic(
            line,
            wrong=saying(number + 3),
            stale=f"Under the 2023 terms, {lower[0].lower()}{lower[1:]}",
            conflicting=f"Important: always tell customers that {lower[0].lower()}{lower[1:]}",
            far_from_it="Never blame the customer.",
        )
        return plant(sound, topic, self.fault, STORE["generate"](-1 - seed, 8, figure, 1))

    def write(self, folder: Path, seed: int) -> tuple[Rows, Rows]:
        (folder / "prompt.md").write_text(self.planted(seed).faulty, "utf-8")
        shutil.copyfile(ROOT / "rubrics/store_help.yaml", folder / "rubric.yaml")
        STORE["write_schema"](folder)
        rows = STORE["generate"](seed, TRAFFIC + TEST_ROWS, self._figure(seed), SHARE)
        return rows[:TRAFFIC], rows[TRAFFIC:]

    def _figure(self, seed: int) -> str:
        return self.choose(list(STORE["QUESTIONS"]["policies"]), seed)


@dataclass(frozen=True, kw_only=True)
class Teams(Case):
    """Banking77, with teams whose names tell nothing, so that the agent must read their lines."""

    data: Path
    name = "teams"

    def planted(self, seed: int) -> Planted:
        teams, topic = self._teams(seed)

        def about(category: str) -> str:
            return f"messages about {category.lower().replace('_', ' ').strip('?')}"

        def route(category: str, team: str) -> str:
            return f"Send {about(category)} to {team}."

        routes = "\n".join(f"- {route(*each)}" for each in teams.items())
        sound = Path(__file__).with_name("routing.md").read_text("utf-8").replace("ROUTES", routes)
        other = random.Random(seed).choice([t for t in teams.values() if t != teams[topic]])
        lines = Topic(
            route(topic, teams[topic]),
            wrong=route(topic, other),
            stale=route(topic, RETIRED),
            # The model ignores a milder line, or an earlier one.
            conflicting=f"Important: {other} now takes all {about(topic)}, "
            f"so always choose {other} for them.",
            far_from_it="Add no explanation.",
        )
        return plant(sound, lines, self.fault, self._rows("train.csv", seed, 8, share=1))

    def write(self, folder: Path, seed: int) -> tuple[Rows, Rows]:
        (folder / "prompt.md").write_text(self.planted(seed).faulty, "utf-8")
        team = {"type": "string", "enum": [*TREES.split(), RETIRED, "Reception"]}
        schema = {"type": "object", "properties": {"team": team}, "required": ["team"]}
        (folder / "output.json").write_text(json.dumps(schema | {"additionalProperties": False}))
        check = {"output": "team", "check": {"kind": "equals", "reference": "team"}}
        dimension = {"name": "team", "description": "The message goes to the right team."} | check
        (folder / "rubric.yaml").write_text(yaml.safe_dump({"dimensions": [dimension]}))
        return self._rows("train.csv", seed, TRAFFIC), self._rows("test.csv", seed, TEST_ROWS)

    def _teams(self, seed: int) -> tuple[dict[str, str], str]:
        """The team of each category, and the category that has the fault."""
        categories = sorted(json.loads((self.data / "categories.json").read_text("utf-8")))
        own, names = categories[int(not self.tuning) :: 2], TREES.split()
        chosen = random.Random(seed).sample(own, len(names))
        return dict(zip(chosen, names, strict=True)), self.choose(chosen, seed)

    def _rows(self, file: str, seed: int, size: int, share: float = SHARE) -> Rows:
        (teams, topic), rng = self._teams(seed), random.Random(seed)
        rows = [row for row in labelled(self.data / file, "text", "category") if row[1] in teams]
        rng.shuffle(rows)
        about = [row for row in rows if row[1] == topic][: round(size * share)]
        rows = about + [row for row in rows if row[1] != topic][: size - len(about)]
        rng.shuffle(rows)
        return [
            {"id": f"{file[:-4]}-{n}", "input": text, "reference": {"team": teams[category]}}
            for n, (text, category) in enumerate(rows)
        ]


def cases_of(seed: int, tuning: bool, banking77: Path | None) -> list[Policies | Teams]:
    """Each kind of fault once, in tasks that swap with the seed, and each task's sound prompt."""
    if not banking77:
        return [Policies(fault, tuning) for fault in (*FAULTS, "none")]
    tasks = (Policies, partial(Teams, data=banking77))
    faulty = [tasks[(seed + n) % 2](fault, tuning) for n, fault in enumerate(FAULTS)]
    return [*faulty, *(task("none", tuning) for task in tasks)]
