"""What the measurements share: a folder that caches their calls, and a way to state a share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rsi_pipeline.config import ROLES
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.session import Session


@dataclass(frozen=True)
class Bench:
    out: Path
    model: str
    api_base: str | None

    def session(self, name: str, rubric: Rubric, prompt: str = "", **settings: Any) -> Session:
        folder = self.out / name
        folder.mkdir(parents=True, exist_ok=True)
        model = {"name": self.model, "api_base": self.api_base, "max_tokens": 256}
        config = {
            "name": name,
            "models": dict.fromkeys(ROLES, model) | {"concurrency": 32},
            "judge": {"votes": 1},
            "budget": {"calls": None},
        }
        files = {"agent": config | settings, "rubric": rubric.model_dump(exclude_defaults=True)}
        for file, content in files.items():
            (folder / f"{file}.yaml").write_text(yaml.dump(content, Dumper=_Plain), "utf-8")
        (folder / "prompt.md").write_text(prompt, "utf-8")
        return Session(load_agent(folder), home=folder)


class _Plain(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def share(hits: Iterable[bool]) -> str:
    found = list(hits)
    return f"{sum(found)} of {len(found)} ({sum(found) / len(found):.0%})" if found else "none"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"
