"""Draws the traffic and the tools from a service of the Schema-Guided Dialogue data set.

The data set was made by Rastogi et al. at Google, and is licensed under CC BY-SA 4.0.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DIALOGUES = 400  # the gate needs about 150 held-out ones to prove a gain of 10 to 15 points
Json = dict[str, Any]


def prepare(folder: Path, seed: int, data: Path | None) -> Json:
    if data is None:
        raise ValueError("event_desk needs --data, a folder with Events_2.jsonl and its schema")
    dialogues, service = read(data / "Events_2.jsonl" if data.is_dir() else data)
    prompt, rng = folder / "prompt.md", random.Random(seed)
    prompt.write_text(prompt.read_text("utf-8").replace("SERVICE", service["description"]), "utf-8")
    (folder / "tools.json").write_text(json.dumps(tools_of(service), indent=2) + "\n")
    chosen = rng.sample(dialogues, min(DIALOGUES, len(dialogues)))
    # A subject's name decides its split, so each seed holds out other dialogues.
    inputs = [row | {"subject": f"{seed}-{row['subject']}"} for row in one_turn_each(chosen)]
    return {"inputs": inputs, "tools": "tools.json"}


def read(path: Path) -> tuple[list[Json], Json]:
    try:
        lines = path.read_text("utf-8").splitlines()
        service = json.loads(path.with_suffix(".schema.json").read_text("utf-8"))
    except OSError as error:
        raise ValueError(f"{error.filename}: {error.strerror}") from error
    return list(map(json.loads, lines)), service


def tools_of(service: Json) -> list[Json]:
    """Every description is the data set's own."""
    slots = {
        slot["name"]: {"type": "string", "description": slot["description"]}
        | ({"enum": slot["possible_values"]} if slot["is_categorical"] else {})
        for slot in service["slots"]
    }

    def tool(intent: Json) -> Json:
        required = intent["required_slots"]
        own = {name: slots[name] for name in (*required, *intent["optional_slots"])}
        parameters = {"type": "object", "properties": own, "required": required}
        function = {key: intent[key] for key in ("name", "description")}
        return {"type": "function", "function": function | {"parameters": parameters}}

    return list(map(tool, service["intents"]))


def one_turn_each(dialogues: list[Json]) -> list[Json]:
    turns = (list(calls_due(dialogue)) for dialogue in dialogues)
    return [random.Random(own[0]["subject"]).choice(own) for own in turns if own]


def calls_due(dialogue: Json) -> Iterator[Json]:
    """A request for each turn with a call. The recorded call is its reference."""
    messages: list[Json] = []
    for number, turn in enumerate(dialogue["turns"]):
        if call := turn.get("service_call"):
            name, arguments = call["method"], call["parameters"]
            # Left to choose, a small model makes up events, and ending that would be no real gain.
            request = {"messages": messages.copy(), "tool_choice": "required", "temperature": 0}
            request["parallel_tool_calls"] = False
            yield {
                "id": f"{dialogue['dialogue_id']}-{number}",
                "subject": dialogue["dialogue_id"],
                "request": request,
                "response": None,
                "reference": [{"name": name, "arguments": arguments}],
            }
            messages += _exchange(f"call_{number}", name, arguments, turn["service_results"])
        role = "user" if turn["speaker"] == "USER" else "assistant"
        messages.append({"role": role, "content": turn["utterance"]})


def _exchange(call_id: str, name: str, arguments: Json, results: list[Json]) -> list[Json]:
    """The result leaves out what the call has said already, since the local model reads slowly."""
    new = [{key: value for key, value in row.items() if key not in arguments} for row in results]
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {
            "role": "tool",
            "tool_call_id": call_id,
            "content": json.dumps(new, separators=(",", ":")),
        },
    ]
