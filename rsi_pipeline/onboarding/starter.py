"""Starts an agent's folder: a blank one, or a copy of an example."""

import json
import re
import runpy
import shutil
import tempfile
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

import jinja2
import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline.config import LOCAL, AgentConfig, shipped
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.golden.settings import Golden
from rsi_pipeline.loop.judge.rubric import Rubric

STARTER = Path(__file__).parents[1] / "templates/starter"
EXAMPLE_WEEKS = 3
COPIED = ("prompt*", "agent.py", "knowledge.md", "golden.yaml")
SINCE = AgentConfig.model_fields["since"].default


def examples() -> list[str]:
    return sorted(file.parent.name for file in shipped.ROOT.glob("agents/*/example.py"))


def write_schemas(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, model in (("agent", AgentConfig), ("rubric", Rubric), ("golden", Golden)):
        (folder / f"{name}.json").write_text(json.dumps(model.model_json_schema(), indent=2) + "\n")


def start(
    folder: Path,
    example: str | None,
    seed: int = 0,
    data: Path | None = None,
    is_demo: bool = False,
    blank: dict[str, Any] | None = None,
) -> list[str]:
    """Gives the names of the files written. It overwrites nothing, and leaves nothing half made."""
    if example is not None and example not in examples():
        raise RsiError(f"There is no example named {example}. Choose from {', '.join(examples())}.")
    if (folder / "agent.yaml").exists():
        raise RsiError(f"{folder} has an agent.yaml already. Choose another folder.")
    # An example gets a repository of its own, unless it would land inside the user's.
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    own_repository = bool(example) and (is_demo or git(nearest, "rev-parse", check=False) is None)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch)
        if not example:
            _write_blank(draft, _name_for(folder), blank or {})
        else:
            _copy_sources(draft, example, _name_for(folder))
            settings = _prepare(draft, example, seed, data, is_demo)
            settings |= {"repository": {"git": ".", "base": "main"}} if own_repository else {}
            with (draft / "agent.yaml").open("a") as file:
                file.write("\n" + yaml.safe_dump(settings, sort_keys=False) if settings else "")
        write_schemas(draft / "schemas")
        names = sorted(str(path.relative_to(draft)) for path in draft.rglob("*.*"))
        taken = [name for name in names if (folder / name).exists()]
        if example and taken:
            raise RsiError(f"{folder / taken[0]} exists already. Choose an empty folder.")
        written = [name for name in names if name not in taken]  # the user's own prompt stays
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(draft / name, folder / name)
    if not blank:
        (folder / "traces").mkdir(exist_ok=True)
    if own_repository:
        git(folder, "init", "--quiet", "--initial-branch=main")
        git(folder, "add", "--", *(name for name in written if name != "inputs.jsonl"))
        git(folder, "commit", "--quiet", "--no-gpg-sign", "--message=Start from the example")
    return written


def _name_for(folder: Path) -> str:
    name = re.sub(r"\W+", "_", folder.resolve().name, flags=re.ASCII).strip("_")
    return (name if name[:1].isalpha() else f"agent_{name}".strip("_"))[:64]


def _write_blank(draft: Path, name: str, settings: dict[str, Any]) -> None:
    def inline(value: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1e6)[1:-2]

    for file in ("prompt.md", "rubric.yaml"):
        shutil.copyfile(STARTER / file, draft / file)
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["yaml"] = inline
    template = environment.from_string((STARTER / "agent.yaml.jinja").read_text())
    values = {"name": name, "traces": "traces", "since": SINCE, "model": LOCAL} | settings
    (draft / "agent.yaml").write_text(template.render(values))


def _copy_sources(draft: Path, example: str, name: str) -> None:
    source, rubric = shipped.ROOT / "agents" / example, shipped.ROOT / f"rubrics/{example}.yaml"
    for file in (f for pattern in COPIED for f in source.glob(pattern)):
        (draft / file.name).write_text(file.read_text().replace("../../schemas", "schemas"))
    (draft / "rubric.yaml").write_text(rubric.read_text().replace("../schemas", "schemas"))
    config = (source / "agent.yaml").read_text().replace("../../schemas", "schemas")
    config = re.sub(r" For a copy that runs:\n.*", "", config)
    config = re.sub(r"(?m)^rubric: .*", "rubric: rubric.yaml", config)
    (draft / "agent.yaml").write_text(re.sub(r"(?m)^name: .*", f'name: "{name}"', config))


def _prepare(
    draft: Path, example: str, seed: int, data: Path | None, is_demo: bool
) -> dict[str, Any]:
    """Runs the example's own code, and spreads the inputs that it gives over recent weeks."""
    prepare = runpy.run_path(str(shipped.ROOT / "agents" / example / "example.py"))["prepare"]
    try:
        settings = prepare(draft, seed, data)
    except ValueError as error:
        raise RsiError(f"{error}.") from error
    if "inputs" not in settings:
        return settings
    rows, since = settings["inputs"], this_week() - (EXAMPLE_WEEKS - 1) * WEEK
    with (draft / "inputs.jsonl").open("w") as file:
        for number, row in enumerate(rows):
            week = since + number * EXAMPLE_WEEKS // len(rows) * WEEK
            moment = datetime.combine(week, time(), UTC)
            print(json.dumps(row | {"time": moment.isoformat()}), file=file)
    return settings | {"inputs": "inputs.jsonl"} | ({"since": since} if is_demo else {})
