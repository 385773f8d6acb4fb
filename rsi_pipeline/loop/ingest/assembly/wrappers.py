"""Frameworks wrap the user's input and the final answer in objects of their own."""

import ast
import re
from contextlib import suppress
from typing import Any

from rsi_pipeline._util.text import as_data, is_blank, pick, strings
from rsi_pipeline.loop.ingest.chats.messages import Message, messages_in

PLUMBING = {"run_response", "run_messages", "run_config", "session_id", "user_id", "stream"}
PLUMBING |= {"chat_history", "agent_scratchpad", "callbacks", "config", "remaining_steps"}
PLUMBING |= {"reset", "max_steps", "return_full_result"}  # smolagents'
INPUTS = ("input", "inputs", "message", "new_message", "user_msg", "task", "prompt", "prompts")
ANSWERS = ("output", "outputs", "answer", "result", "response", "raw", "content")
# One of these keys marks a framework's own object, of which only the answer is taken.
MARKS = {"tasks_output", "content_type", "source_nodes", "source_documents", "intermediate_steps"}
MARKS |= {"kwargs"}  # OpenLLMetry's
ECHOES = {"input", "context", "query", "question", "chat_history"}
ANSWER_CALLS = ("final_result", "final_answer")


def bare_input(value: Any) -> Any:
    value = as_data(value)
    if isinstance(value, dict) and value and value.keys() <= {"args", "kwargs"}:
        args, kwargs = value.get("args") or [], value.get("kwargs") or {}
        if isinstance(args, list) and not (args and kwargs):  # a function's, from a decorator
            return bare_input(args[0] if len(args) == 1 else args or kwargs)
    if isinstance(value, dict) and value.keys() >= {"inputs", "tags", "kwargs"}:  # OpenLLMetry's
        return bare_input(value["inputs"])
    if isinstance(value, dict) and value.keys() >= {"init_state", "start_event"}:
        return None  # LlamaIndex logs a workflow's state, and not what it was asked
    if questions := [m.text for m in messages_in(value) if m.role == "user" and m.text]:
        return questions[-1]
    if isinstance(value, dict):
        rest = {k: v for k, v in value.items() if k not in PLUMBING and v not in (None, [], {})}
        if len(rest) == 1 and (key := next(iter(rest))) in INPUTS:
            inside = rest[key]
            return bare_input(inside[0] if key == "prompts" and pick(inside, "0") else inside)
    return value if any(text.strip() for text in strings(value)) else None


def bare_output(value: Any, given: Any = None) -> Any:
    """`given` is the span's input, which a chain may repeat beside its answer."""
    value = as_data(value)
    if isinstance(value, dict):
        if "__interrupt__" in value:  # LangGraph has paused
            return answer_in(messages_in(value))
        if value.get("structured_response"):
            return value["structured_response"]
        for key in ANSWERS:
            others = value.keys() - {key}
            is_echo = others <= ECHOES and any(value[k] in strings(given) for k in others)
            if not is_blank(value.get(key)) and (not others or is_echo or others & MARKS):
                return bare_output(value[key])
        if text := pick(value, "generations.0.0.text"):
            return text
    if messages := messages_in(value):
        return answer_in(messages)
    return None if is_blank(value) or value == {} else value


def is_printed_object(value: Any) -> bool:
    """Such as `StopEvent(result=...`, from a tracer that could not write it as JSON."""
    return isinstance(value, str) and bool(re.match(r"[A-Z]\w+\(\w+=|<[\w.]+ object at 0x", value))


def answer_in(messages: list[Message]) -> Any:
    """The model's final answer, or None if its last act was to call a tool."""
    replies = [n for n, message in enumerate(messages) if message.role == "assistant"]
    if not replies or any(message.role == "user" for message in messages[replies[-1] :]):
        return None
    last = messages[replies[-1]]
    for call in last.calls:
        if call.name.startswith(ANSWER_CALLS):
            return bare_output(call.arguments)
    return None if last.calls else _from_code(last.text)


def _from_code(text: str) -> str | None:
    """An agent that acts in code gives its answer by calling a function."""
    if call := re.search(r"\nfinal_answer\((?:answer=)?([\"'].*[\"'])\s*\)", text, re.DOTALL):
        with suppress(ValueError, SyntaxError, MemoryError):
            return str(ast.literal_eval(call[1]))
    return text or None
