"""OpenAI chat logs: `messages`, with or without the `choices` of a response."""

from typing import Any

from rsi_pipeline.records import Step
from rsi_pipeline.text import as_data, as_text, pick


def from_chat(row: dict[str, Any]) -> dict[str, Any]:
    """The first user message is the input, and the assistant's last words are the output."""
    messages = row["messages"]
    if not isinstance(messages, list) or not all(isinstance(m, dict) for m in messages):
        raise ValueError("messages must be a list of objects")
    response = pick(row, "choices.0.message") or pick(row, "response.choices.0.message")
    system: list[str] = []
    steps: list[Step] = []
    waiting: list[tuple[Any, int]] = []  # logs reuse ids, so a result goes to the first open call
    for message in [*messages, *([response] if isinstance(response, dict) else [])]:
        role, text = str(message.get("role")).lower(), _content(message)
        if role in ("system", "developer"):
            system.append(text)
        elif role in ("tool", "function"):
            wanted = message.get("tool_call_id")
            if call := next((c for c in waiting if wanted in (None, c[0])), None):
                waiting.remove(call)
                steps[call[1]] = steps[call[1]].but(result=text)
            else:
                steps.append(Step(kind="tool", name=str(message.get("name", "")), result=text))
        elif role in ("user", "assistant"):
            if text.strip():
                steps.append(Step(kind="user" if role == "user" else "assistant", result=text))
            for call_id, step in _calls(message):
                waiting.append((call_id, len(steps)))
                steps.append(step)
        else:
            raise ValueError("a message has no role among system, user, assistant and tool")

    asked = next((n for n, step in enumerate(steps) if step.kind == "user"), None)
    if asked is None:
        raise ValueError("its messages hold nothing from the user")
    answers = [n for n, step in enumerate(steps) if step.kind == "assistant" and n > asked]
    output = steps.pop(answers[-1]).result if answers else row.get("output")
    question = steps.pop(asked).result
    return {"input": question, "output": output, "steps": steps, "prompt": "\n\n".join(system)}


def _content(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list) and all(pick(part, "type") for part in content):
        return "\n".join(as_text(pick(p, "text") or f"[{pick(p, 'type')}]") for p in content)
    return as_text(content)


def _calls(message: dict[str, Any]) -> list[tuple[Any, Step]]:
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    calls, found = message.get("tool_calls") or legacy, []
    for call in calls if isinstance(calls, list) else [calls]:
        body = pick(call, "function") or pick(call, "custom")
        if not isinstance(body, dict) or "name" not in body:
            raise ValueError("a tool call has no function name")
        arguments = as_data(body.get("arguments", body.get("input")))
        found.append((pick(call, "id"), Step(kind="tool", name=body["name"], arguments=arguments)))
    return found
