"""Claude Code's sessions, from ~/.claude/projects. As version 2.1 writes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from more_itertools import first

from rsi_pipeline._util.text import first_of, pick
from rsi_pipeline.loop.ingest.chats.parts import kind_of, text_of
from rsi_pipeline.loop.ingest.formats.turns import AGENT_ID, Reader, Turn
from rsi_pipeline.loop.ingest.readers.text_files import Rows
from rsi_pipeline.loop.ingest.values import MISSHAPEN, Json, objects, tokens_in

NAME = "Claude Code"
NO_SUBAGENT = (
    "the log of a subagent that it ran is missing. Keep a session's folder beside its file"
)


def recognises(row: Json) -> bool:
    kind = row.get("type")
    if kind in ("user", "assistant"):
        return "message" in row and bool(row.keys() & {"sessionId", "session_id"})
    return "leafUuid" in row or kind in ("queue-operation", "file-history-snapshot")


def is_part(path: Path) -> bool:
    """Whether it is a subagent's file, which is read with its session's."""
    folders = (folder.parent for folder in path.parents if folder.name == "subagents")
    is_inside = any(Path(f"{session}.jsonl").is_file() for session in folders)
    return path.name.startswith("agent-") and is_inside


def turns(rows: Rows, path: Path, read: Reader) -> Iterator[Turn]:
    turn, seen = Turn(1), set[Any]()
    for number, line in rows:
        try:
            if not _is_new_message(line, seen):
                continue
            if question := _question(line):
                yield turn
                session = first_of(line, "sessionId", "session_id")
                turn = Turn(number, line.get("uuid"), session, line.get("timestamp"), question)
            else:
                _add(turn, line, path, read, seen)
        except MISSHAPEN as error:
            turn.lacks(number, error)
    yield turn


def _is_new_message(line: Any, seen: set[Any]) -> bool:
    if isinstance(line, Exception):
        raise line
    if line.get("type") not in ("user", "assistant") or line.get("uuid") in seen:
        return False
    seen.update(filter(None, [line.get("uuid")]))
    return True


def _is_subagents(line: Json) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _blocks(line: Json) -> list[Json]:
    if "message" not in line:
        raise ValueError("it has no message")
    content = line["message"].get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


def _question(line: Json) -> str:
    is_written = line["type"] == "user" and not (line.get("isMeta") or line.get("isCompactSummary"))
    blocks = _blocks(line)
    if not is_written or _is_subagents(line) or "tool_result" in map(kind_of, blocks):
        return ""
    return text_of([b for b in blocks if not text_of([b]).startswith("<system-reminder>")])


def _add(turn: Turn, line: Json, path: Path, read: Reader, seen: set[Any]) -> None:
    """Adds a line to the turn. Of a subagent, only the tool calls are added."""
    message, blocks = line["message"], _blocks(line)
    if line.get("isApiErrorMessage"):
        turn.error = turn.error if _is_subagents(line) else text_of(blocks)
        return
    if message.get("model") == "<synthetic>":
        return
    if line["type"] == "assistant":  # each block has a line, with the usage of the whole reply
        turn.tokens[message.get("id") or line.get("uuid")] = tokens_in(message.get("usage")) or 0
        turn.error = None  # it was tried again
    if line["type"] == "user" or _is_subagents(line):
        blocks = [block for block in blocks if "tool_" in kind_of(block)]
    if blocks:
        turn.said.append({"role": line["type"], "content": blocks})
    agent = pick(line, "toolUseResult.agentId") or _stopped_agent(turn, line, path, read, seen)
    if agent and agent not in seen:
        seen.add(agent)
        if file := _file_of(str(agent), path):
            for _, own in read(file):
                if _is_new_message(own, seen):
                    _add(turn, own, path, read, seen)
        elif pick(line, "toolUseResult.totalToolUseCount") != 0:
            turn.doubt = NO_SUBAGENT


def _stopped_agent(turn: Turn, line: Json, path: Path, read: Reader, seen: set[Any]) -> str | None:
    """Finds an interrupted subagent by its task, since the result does not name it."""
    if not isinstance(line.get("toolUseResult"), str):
        return None
    call_id, said = pick(line, "message.content.0.tool_use_id"), reversed(turn.said)
    call: Json = next((b for m in said for b in m["content"] if b.get("id") == call_id), {})
    if call.get("name") not in ("Agent", "Task"):
        return None
    for file in sorted((path.with_suffix("") / "subagents").rglob("agent-*.jsonl")):
        agent, opening = file.stem.removeprefix("agent-"), first(read(file), (0, None))[1]
        task = text_of(pick(opening, "message.content"))
        if agent not in seen and task == pick(call, "input.prompt"):
            return agent
    turn.doubt = NO_SUBAGENT
    return None


def _file_of(agent: str, session: Path) -> Path | None:
    if not AGENT_ID.fullmatch(agent):
        return None
    name = f"agent-{agent}.jsonl"
    places = (session.with_name(name), *(session.with_suffix("") / "subagents").rglob(name))
    return next((place for place in places if place.is_file()), None)
