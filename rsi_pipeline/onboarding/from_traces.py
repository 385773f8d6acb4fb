"""Starts an agent's folder from the traces that a team has."""

import glob
import json
import os
from pathlib import Path
from typing import Any

import yaml

from rsi_pipeline._util.errors import BadReply, CallFailed, ModelDown, RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count
from rsi_pipeline.config import LOCAL, Model
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import BadRow, Cost, Record, Trace
from rsi_pipeline.core.subjects import one_per_subject
from rsi_pipeline.core.weeks import week_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.ingest.readers.files import Fields, files_in, read_files, require_some
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate.reruns import unrunnable
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.onboarding import starter
from rsi_pipeline.onboarding.draft_prompt import find_prompt
from rsi_pipeline.onboarding.draft_rubric import doubts, draft, usual
from rsi_pipeline.onboarding.draft_setup import find_model, find_tools
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.sdk.redaction.stand_ins import STAND_IN
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store

TRIED = 5
HEADER = "# yaml-language-server: $schema=schemas/rubric.json\n# A model's draft. Edit it.\n"


class Adoption(Record):
    files: list[str]
    traces: int
    set_aside: list[BadRow]
    levels: dict[str, list[int | None]]  # by dimension, on the traces that were tried
    warnings: list[str]
    cost: Cost


def adopt(
    folder: Path,
    sources: list[Path],
    fields: Fields,
    encoding: str,
    model: str | None,
    api_base: str | None,
) -> Adoption:
    """If it fails, it takes its files away again, so that the same command can be repeated."""
    paths = [path for given in sources for path in files_in(given)]
    traces, bad_rows = read_files(paths, fields, encoding)
    require_some(traces, bad_rows)
    if not traces:
        raise RsiError(f"{sources[0]} holds no traces. Check the path.")
    say(f"Read {count(len(traces), 'trace')}.")
    prompt, notes = find_prompt(traces, Redactor().text)
    weeks = [week_of(trace.time) for trace in traces if trace.time]
    model = model or LOCAL
    agents, about_model = find_model(traces, Model(name=model, api_base=api_base))
    tools, about_tools = find_tools(traces)
    has_own_tools = (folder / "tools.json").exists()
    settings = {
        "traces": [glob.escape(os.path.relpath(p.resolve(), folder.resolve())) for p in sources],
        "fields": dict(fields),
        "encoding": None if encoding == UTF_8 else encoding,
        "since": min([*weeks, starter.SINCE]),
        "model": {"name": model, "api_base": api_base} if api_base else model,
        "agents_model": {"name": agents, "api_base": api_base} if api_base else agents,
        "has_tools": bool(tools),
        "is_slow": model == LOCAL,
        "traces_per_week": 12 if model == LOCAL else None,  # so that its first scorecard comes soon
    }
    files = starter.start(folder, None, blank=settings)
    try:
        if "prompt.md" not in files:
            notes = []  # their own stays
        elif prompt:
            (folder / "prompt.md").write_bytes(prompt.encode())
        if tools and not has_own_tools:
            files.append("tools.json")
            text = json.dumps(Redactor().value(tools), indent=2, ensure_ascii=False)
            (folder / "tools.json").write_text(f"{text}\n", "utf-8")
            notes += about_tools
        has_prompt = bool(prompt) or "prompt.md" not in files
        _sign_stand_ins(folder, {"prompt.md", "tools.json"} & set(files))
        levels, more, cost = _draft_and_try(folder, has_prompt, "rubric.yaml" in files)
    except BaseException:
        for name in files:
            (folder / name).unlink(missing_ok=True)
        raise
    about: dict[str, Any] = {"files": files, "traces": len(traces), "set_aside": bad_rows}
    return Adoption(**about, levels=levels, warnings=notes + about_model + more, cost=cost)


def _sign_stand_ins(folder: Path, names: set[str]) -> None:
    """The prompt must hold the store's own stand-ins, or it would fit none of the logged ones."""
    with Session(load_agent(folder)) as session:
        for path in (folder / name for name in names):
            signed = STAND_IN.sub(
                lambda found: session.store.redactor.text(found[0]), path.read_bytes().decode()
            )
            path.write_bytes(signed.encode())


def _draft_and_try(
    folder: Path, has_prompt: bool, needs_rubric: bool
) -> tuple[dict[str, list[int | None]], list[str], Cost]:
    with Session(load_agent(folder)) as session:
        config, store, gateway = session.agent.config, session.store, session.gateway
        import_traces(session.agent, store)
        sample, notes = _sample(store), list[str]()
        store.ledger.work = "draft"
        if needs_rubric:
            prompt = store.redactor.text(session.program.baseline) if has_prompt else None
            notes = _draft_into(
                folder / "rubric.yaml", gateway, prompt, session.agent.tools, sample
            )
        judge = Judge(
            load_agent(folder).rubric, config.judge, gateway, None, lambda: session.program.baseline
        )
        jobs = [(trace, dimension) for dimension in judge.rubric.dimensions for trace in sample]
        scores = gateway.map(lambda job: judge.score(*job), jobs, "Trying the rubric")
        levels = {name: [s.level for s in scores if s.dimension == name] for name in judge.versions}
        notes += doubts(scores)
        if why_not := unrunnable(config, session.program, sample):
            notes.append(f"The scorecard needs nothing more. For a round: {why_not}")
        return levels, notes, store.ledger.spent()


def _sample(store: Store) -> list[Trace]:
    """The rubric's sentences may become edits, so no held-out subject may shape them."""
    traces = store.traces.between(*store.window(), heldout=False)
    if not traces:
        traces = store.traces.between(*store.window())[:1]
        store.traces.move_to_train({trace.subject for trace in traces})
    if not traces:
        raise RsiError("Every trace is dated after this week. Check the times in the files.")
    return one_per_subject(traces, "draft")[:TRIED]


def _draft_into(
    path: Path, gateway: Gateway, prompt: str | None, tools: list[Any], sample: list[Trace]
) -> list[str]:
    """Gives a warning if the model drafted nothing."""
    say("Drafting a rubric.")
    try:
        dimensions, notes = draft(gateway, prompt, tools, sample), []
    except BadReply as error:
        dimensions = usual(prompt, tools, sample)
        notes = [f"The model drafted nothing: {error}. Add dimensions to rubric.yaml."]
    except CallFailed as error:
        advice = "Check --model, and run again."
        raise ModelDown(f"The model gave no draft: {error}. {advice}") from None
    rubric = {"dimensions": [each.model_dump(exclude_defaults=True) for each in dimensions]}
    text = yaml.safe_dump(rubric, sort_keys=False, allow_unicode=True, width=100)
    path.write_text(HEADER + text, "utf-8")
    return notes
