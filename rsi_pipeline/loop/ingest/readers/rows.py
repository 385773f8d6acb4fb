"""One row of a file becomes one trace. A ValueError says why it cannot."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from rsi_pipeline._util.text import digest, first_at, first_of, is_blank, one_line, pick
from rsi_pipeline.core.prompts import UNKNOWN, version_of
from rsi_pipeline.core.records import BadRow, Feedback, Part, Step, Trace
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.chats import logs
from rsi_pipeline.loop.ingest.chats.setups import setup_in
from rsi_pipeline.loop.ingest.chats.side_calls import is_side_name
from rsi_pipeline.loop.ingest.chats.steps import steps_in
from rsi_pipeline.loop.ingest.formats import as_chat
from rsi_pipeline.loop.ingest.values import (
    Json,
    count_in,
    name_in,
    objects,
    storable,
    text_or_none,
    time_in,
    tokens_in,
)

USER_KEYS = ("subject", "subject_id", "user_id", "user")
CALLERS = ("user", "safety_identifier", "metadata.user_id")  # in a request
FILLED_IN = "_filled_in"  # the key for content that was taken from other rows or files
TIME_KEYS = ("time", "timestamp", "created_at", "created")
NOT_STATE = {"messages", "model", "system", "tools", "temperature", "max_tokens", "__interrupt__"}
MOST_PATHS = 30
ONLY_FEEDBACK = "If it is feedback alone, keep only id, feedback, comment, time and subject"
HOW_TO_MAP = (
    "Map the ones that hold the input and the output: "
    "`fields: {input: PATH, output: PATH}` in agent.yaml, or --field input=PATH"
)


class Row(NamedTuple):
    number: int
    item: Trace | Span | Feedback | BadRow
    given: Any  # as it is in the file
    replaces: tuple[Any, ...] = ()  # rows that held a part of the same run
    chat: logs.Chat | None = None
    grows: bool = False  # it is a coding agent's turn, which later lines of the log may add to
    # The rest is for a tool loop that was logged request by request.
    ends_on: frozenset[str] = frozenset()  # keys of the calls whose results are in a later row
    lacks: tuple[str, ...] = ()  # keys of the calls whose earlier rows it has not absorbed
    call_ids: tuple[Any, ...] = ()  # of its trace's tool calls
    completes: tuple[str, ...] = ()  # ids of the traces in other files that it continues

    @property
    def trace(self) -> Trace | None:
        return self.item if isinstance(self.item, Trace) else None


def to_trace(row: Any, *, need_output: bool = True) -> Trace:
    return trace_and_chat(row, need_output=need_output)[0]


def trace_and_chat(given: Any, *, need_output: bool = True) -> tuple[Trace, logs.Chat | None]:
    if not isinstance(given, dict):
        raise ValueError("it is not a JSON object")
    identity = identity_of(row := plain_keys(given))
    row = as_chat(row | row.get(FILLED_IN, {}))
    logged: list[Any] = []  # the row, its request and its response
    if chat := logs.chat_in(row) if logs.is_chat(row) else None:
        logged = [row, request := logs.request_in(row), chat.response]
        answered_by = {"model": first_at(chat.response, ("model", "modelVersion"))}
        fields = logs.fields_of(chat, setup_in(request, row, answered_by))
    else:
        fields, chat = _from_messages(row, _from_columns(row, need_output, given))
    prompt = fields.pop("prompt", None) or text_or_none(first_of(row, "prompt", "system_prompt"))
    label = name_in(row.get("prompt_version"), "prompt_version")
    # The recorder's label is the hash of the prompt as it was before redaction.
    is_hash = prompt and "[" in prompt and re.fullmatch(r"[0-9a-f]{12}", label)
    subject = first_of(row, *USER_KEYS) or _first_in(logged, *CALLERS)
    subject = subject or first_of(row, "conversation_id", "session_id")
    used = row.get("tokens")
    tokens = tokens_in(used) if isinstance(used, dict | list) else count_in(used, "count of tokens")
    tokens = tokens or tokens_in(row.get("usage"))
    trace = Trace(
        id=identity,
        subject=name_in(subject, "subject") or identity,
        time=time_in(first_of(row, *TIME_KEYS) or _first_in(logged, "created", "created_at")),
        reference=first_of(row, "reference"),
        error=fields.pop("error", None) or text_or_none(row.get("error") or None),
        tokens=fields.pop("tokens", None) or tokens,
        prompt=prompt,
        prompt_version=version_of(prompt) if prompt and not is_hash else label or UNKNOWN,
        **fields,
    )
    return storable(trace), chat


def identity_of(row: Json) -> str:
    """Its own id, or a hash of the row as it is in its file, which no new reader changes."""
    return own_id(row) or digest({k: v for k, v in plain_keys(row).items() if k != FILLED_IN})


def named_subject(trace: Trace) -> str | None:
    return None if trace.subject == trace.id else trace.subject


def own_id(row: Json) -> str:
    return name_in(first_of(plain_keys(row), "id", "trace_id"), "id")


def plain_keys(row: Json) -> Json:
    return {_plain(key): value for key, value in row.items()}


def mapped(row: Any, fields: Mapping[str, str]) -> Any:
    """The row with the user's own fields under our names. A row with none is unchanged."""
    if not fields or not isinstance(row, dict):
        return row
    plain = plain_keys(row)

    def at(path: str) -> Any:
        top, dot, rest = path.partition(".")
        return plain.get(_plain(path), pick(plain, _plain(top) + dot + rest))

    found = {name: at(path) for name, path in fields.items()}
    if all(value is None for value in found.values()):
        return row
    if "input" in found and found["input"] is None:
        raise ValueError(f"it has no input at {fields['input']}; {_how_to_map(row)}")
    replaced = {"input", "output"} - found.keys() if "messages" in found else set()
    return {key: value for key, value in plain.items() if key not in replaced} | found


def _from_columns(row: Json, need_output: bool, given: Json) -> Json:
    if is_blank(row.get("input")):
        if "input" in row:
            raise ValueError("it has no input: that field is empty")
        hint = f". {ONLY_FEEDBACK}" * ("feedback" in row)
        raise ValueError(f"it has no input, and is in no known format; {_how_to_map(given)}{hint}")
    steps, output = steps_in(first_of(row, "steps")), first_of(row, "output")
    if not any(step.kind == "tool" for step in steps):
        steps = steps_in(first_of(row, "tool_calls"), "tool") + steps
    if need_output and "output" not in row and not steps and not row.get("error"):
        raise ValueError(f"it has no output; {_how_to_map(given)}")
    # Other programs use these two words for other things, such as a list of spare parts.
    history, parts = row.get("history"), row.get("parts")
    return {
        "input": row["input"],
        **_answer(output, steps, row.get("steps_after")),
        "history": steps_in(history) if isinstance(pick(history, "0"), dict) else [],
        "parts": list(map(Part.model_validate, objects(parts))) if pick(parts, "0.name") else [],
    }


def _answer(output: Any, steps: list[Step], stated: Any) -> Json:
    """If one of the steps is the answer, takes it out and counts the steps that follow it."""
    if not is_blank(stated) and output is not None:
        after = name_in(stated, "steps_after")
        if not after.isdecimal() or int(after) > len(steps):
            raise ValueError(f"its steps_after must be a whole number from 0 to {len(steps)}")
        return {"output": output, "steps": steps, "steps_after": int(after)}
    spoken = [n for n, s in enumerate(steps) if s.kind == "assistant" and not is_blank(s.result)]
    own = [n for n in spoken if not (is_side_name(steps[n].name) or is_side_name(steps[n].part))]
    answers = own or spoken
    if output is not None:
        answers = [n for n in answers[-1:] if steps[n].result == output and steps[n + 1 :]]
    if not answers:
        return {"output": output, "steps": steps}
    place = answers[-1]
    later = [step for n, step in enumerate(steps) if n > place and n not in spoken]
    return {
        "output": steps[place].result,
        "steps": steps[:place] + later,
        "steps_after": len(later),
    }


def _from_messages(row: Json, fields: Json) -> tuple[Json, logs.Chat | None]:
    """Reads an input of messages as a chat, unless the row lists steps or has no output."""
    if "output" not in row or isinstance(row.get("steps"), list):
        return fields, None
    if not (chat := logs.chat_between(row["input"], row["output"])):
        return fields, None
    found = logs.fields_of(chat, setup_in(row["input"], row))
    # A graph's state may hold more than messages, and a rubric may ask for that.
    for side in ("input", "output"):
        if isinstance(state := row[side], dict) and "messages" in state:
            found |= {side: state} if state.keys() - NOT_STATE else {}
    own = {key: fields[key] for key in ("history", "steps") if not found[key]}
    if any(own.values()):  # the model was sent more than these messages
        del found["transcript"]
    return fields | found | own, chat


def _first_in(places: list[Any], *paths: str) -> Any:
    return next(filter(None, (pick(place, path) for path in paths for place in places)), None)


def _how_to_map(row: Json) -> str:
    listed = one_line(", ".join(paths_in(row)[:MOST_PATHS]), 600) or "none"
    return f"its fields are {listed}. {HOW_TO_MAP}"


@lru_cache(4096)
def _plain(key: Any) -> str:
    return re.sub(r"[ -]", "_", str(key).strip().lower())


def paths_in(row: Json, depth: int = 3) -> list[str]:
    found = []
    for key, value in list(row.items())[:MOST_PATHS]:
        inner = paths_in(value, depth - 1) if isinstance(value, dict) and depth > 1 else []
        found += [f"{key}.{path}" for path in inner] or [str(key)]
    return found
