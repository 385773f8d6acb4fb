"""Codex's sessions, from ~/.codex/sessions. As version 0.177 writes them."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from more_itertools import spy

from rsi_pipeline._util.text import as_data, digest, pick
from rsi_pipeline.loop.ingest.chats.parts import text_of
from rsi_pipeline.loop.ingest.formats.turns import AGENT_ID, Reader, Turn
from rsi_pipeline.loop.ingest.readers.text_files import Rows
from rsi_pipeline.loop.ingest.values import MISSHAPEN, Json, objects, tokens_in

NAME = "Codex"
# What Codex itself sends in the user's name.
CONTEXT = (
    "# AGENTS.md instructions",
    "<user_instructions>",
    "<environment_context>",
    "<turn_aborted>",
    "<skill>",
    "<user_shell_command>",
)
KINDS = "internal_chat_message_metadata_passthrough.content_item_kinds"
NO_QUESTION = "`codex exec --json` does not print what the user asked. Read ~/.codex/sessions"
NO_SUBAGENT = "the log of a subagent that it ran is not found. Keep all of ~/.codex/sessions"


def recognises(row: Json) -> bool:
    is_line = "payload" in row and row.get("type") in ("session_meta", "response_item")
    return is_line or row.get("type") == "thread.started"


def turns(rows: Rows, path: Path, read: Reader) -> Iterator[Turn]:
    """A subagent's file gives none: it is read with the turn that started it."""
    opening, rows = spy(rows)
    if not any(pick(line, "payload.source.subagent") for _, line in opening):
        calls: set[Any] = set()
        for turn in _turns(rows):
            _add_subagents(turn, path, read, calls)
            yield turn


def _add_subagents(turn: Turn, path: Path, read: Reader, seen: set[Any]) -> None:
    """Adds their tool calls to the turn, apart from those that a fork repeats from its parent."""
    seen.update(item.get("call_id") for item in turn.said)
    starts = [item.get("call_id") for item in turn.said if item.get("name") == "spawn_agent"]
    said, turn.said = turn.said, []
    for item in said:
        turn.said.append(item)
        result = as_data(item.get("output")) if item.get("call_id") in starts else None
        if not isinstance(result, dict):  # a text says why none was started
            continue
        agent = str(result.get("agent_id"))
        if agent in seen or not (file := _file_of(agent, path)):
            turn.doubt = NO_SUBAGENT
            continue
        seen.add(agent)
        for own in _turns(read(file)):
            own.said = [i for i in own.said if i.get("call_id") and i["call_id"] not in seen]
            _add_subagents(own, file, read, seen)
            turn.said += own.said
            turn.tokens |= {(agent, call): tokens for call, tokens in own.tokens.items()}
            turn.doubt = turn.doubt or own.doubt


def _file_of(agent: str, session: Path) -> Path | None:
    if not AGENT_ID.fullmatch(agent):
        return None
    name, days = f"rollout-*{agent}.jsonl", (p for p in session.parents if p.name == "sessions")
    later = (file for folder in days for file in folder.glob(f"*/*/*/{name}"))
    return next(chain(session.parent.glob(name), later), None)


def _turns(rows: Rows) -> Iterator[Turn]:
    turn, session, running = Turn(1), None, None
    counted: set[int | None] = set()
    for number, line in rows:
        try:
            if isinstance(line, Exception):
                raise line
            item = line.get("payload") or {}
            match line.get("type"), item.get("type"):
                case "thread.started", _:
                    turn.doubt = NO_QUESTION
                case "session_meta", _:
                    session = session or item.get("session_id") or item.get("id")
                case "event_msg", "task_started" | "turn_started":
                    running = item.get("turn_id")
                case "event_msg", "error" | "task_complete" | "turn_complete":
                    turn.error = item.get("message") or pick(item, "error.message") or turn.error
                case "event_msg", "token_count":  # it is repeated, with the same running total
                    if (total := tokens_in(pick(item, "info.total_token_usage"))) not in counted:
                        counted.add(total)
                        turn.tokens[total] = tokens_in(pick(item, "info.last_token_usage")) or 0
                case "response_item", _ if question := _question(item):
                    if running and running == turn.id:  # the user spoke while it worked
                        turn.said.append({"role": "user", "content": question})
                        continue
                    yield turn
                    name = running or digest(session, line.get("timestamp"), question)
                    turn = Turn(number, name, session, line.get("timestamp"), question)
                case "response_item", _ if item.get("role") in (None, "assistant"):
                    turn.said.append(item)
        except MISSHAPEN as error:
            turn.lacks(number, error)
    yield turn


def _question(item: Json) -> str:
    if item.get("role") != "user":
        return ""
    parts = objects(item.get("content"))
    if len(kinds := pick(item, KINDS) or []) == len(parts) and "unknown" not in kinds:
        typed = [part for part, kind in zip(parts, kinds, strict=True) if kind.startswith("user.")]
        return text_of(typed)
    return text_of([part for part in parts if not text_of([part]).lstrip().startswith(CONTEXT)])
