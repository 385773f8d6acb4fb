"""Every tool call once. A model's request, the tool's span and later histories all record it."""

import ast
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from rsi_pipeline._util.text import as_text, digest, pick
from rsi_pipeline.core.records import Step
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.assembly.exchanges import Exchange
from rsi_pipeline.loop.ingest.assembly.tree import Tree
from rsi_pipeline.loop.ingest.assembly.wrappers import bare_input
from rsi_pipeline.loop.ingest.chats.messages import messages_in
from rsi_pipeline.loop.ingest.chats.steps import steps_of

STRUCTURED_ANSWER = "final_result"  # Pydantic AI asks for its output as a call that never runs
LONGEST_LITERAL = 100_000


Ran = tuple[Span, Any, Step]  # with the id of its call


@dataclass(eq=False)
class Request:
    id: Any
    step: Step
    exchange: Exchange
    position: int  # among the steps of the exchange's reply; negative in its history
    ran: Span | None = None

    @property
    def in_history(self) -> bool:
        """The reply that made it was not logged."""
        return self.position < 0


class Placed(NamedTuple):
    span: Span  # gives the step its place in the order
    position: int  # among that span's steps
    step: Step


def tool_steps(tree: Tree, exchanges: list[Exchange]) -> list[Placed]:
    requests = _requests(exchanges)
    ran = [(span, *_ran(span)) for span in _tool_spans(tree, {r.step.name for r in requests})]
    ran = [entry for n, entry in enumerate(ran) if not any(_is_twin(entry, e) for e in ran[:n])]
    for alike in (_same_id, _same_arguments, _same_name):
        for entry in list(ran):
            span, call_id, step = entry
            if alike is _same_name and any(_has_recorded(r, *entry) for r in requests):
                ran.remove(entry)
                continue
            waiting = (
                r for r in requests if not r.ran and (alike is _same_id or _came_before(r, span))
            )
            if request := next((r for r in waiting if alike(r, call_id, step)), None):
                request.step, request.ran = _joined(request.step, step), span
                ran.remove(entry)
    made = [r for r in requests if r.ran or not r.step.name.startswith(STRUCTURED_ANSWER)]
    placed = [Placed((r.in_history and r.ran) or r.exchange.span, r.position, r.step) for r in made]
    return placed + [Placed(span, 0, step) for span, _, step in ran]


def _requests(exchanges: list[Exchange]) -> list[Request]:
    known: list[Request] = []
    equal: dict[str, list[Request]] = defaultdict(list)
    for exchange in exchanges:
        seen: Counter[str] = Counter()
        history = steps_of(exchange.asked[exchange.turn :])
        steps = enumerate(history + steps_of(exchange.said), -len(history))
        for position, (call_id, step) in steps:
            if step.kind != "tool":
                continue
            if step.arguments is None:
                _answer(known, exchange, call_id, step)
                continue
            # Ids may be missing, reused or rewritten, so equal calls are also told apart by count.
            earlier = equal[key := _key(step)][seen[key] :]
            seen[key] += 1
            own = [request for request in earlier if call_id and request.id == call_id]
            if not (same := own or (earlier if position < 0 else [])):
                known.append(Request(call_id, step, exchange, position))
                equal[key].append(known[-1])
            elif same[0].step.result is None:
                same[0].step = step
    return known


def _answer(known: list[Request], exchange: Exchange, call_id: Any, step: Step) -> None:
    """Matches a result that came without its call. With no id, it must be the last message."""
    waiting = [request for request in known if request.step.result is None]
    if call_id:
        waiting = [request for request in waiting if request.id == call_id]
    elif [message.text for message in exchange.asked[-1:]] == [step.result]:
        waiting = [request for request in waiting if request.exchange.prompt == exchange.prompt]
    else:
        return
    if waiting:
        waiting[-1].step = waiting[-1].step.but(result=step.result, error=step.error)


def _tool_spans(tree: Tree, requested: set[str]) -> list[Span]:
    """With no span marked as a tool, one that is named after a requested tool is one."""
    marked = {span.name for span in tree.spans if span.kind == "tool"}

    def is_tool(span: Span) -> bool:
        unmarked = span.kind is None and span.name in requested - marked
        # ADK adds one span that sums up calls made side by side.
        return (span.kind == "tool" or unmarked) and not span.name.startswith("(merged")

    def repeats(span: Span) -> bool:
        """Whether an outer span records the same call, as a client's does for its server's."""
        around = [each for each in tree.above(span) if each.kind == "model" or is_tool(each)]
        if not around or (outer := around[-1]).kind == "model":
            return False
        # A span's name may have a word before the tool's, as in `tools/call track`.
        is_same_tool = outer.name.rpartition(" ")[2] == span.name.rpartition(" ")[2]
        return is_same_tool or (bool(outer.call_id) and outer.call_id == span.call_id)

    return [span for span in tree.spans if is_tool(span) and not repeats(span)]


def _is_twin(one: Ran, other: Ran) -> bool:
    """Two layers may each record a tool's run, side by side."""
    return bool(one[1]) and one[1] == other[1] and one[0].overlaps(other[0])


def _has_recorded(request: Request, span: Span, call_id: Any, step: Step) -> bool:
    """Whether a span with no id is a second record of a request that has its span already."""
    is_alike = request.ran and not call_id and request.ran.overlaps(span)
    return bool(is_alike) and _same_arguments(request, call_id, step)


def _ran(span: Span) -> tuple[Any, Step]:
    call_id, result, error = span.call_id, span.output, span.error
    if isinstance(result, dict) and result.keys() == {"output"}:
        result = result["output"]
    if len(wrapped := messages_in(result)) == 1 and (wrapped[0].role == "tool" or span.call_id):
        call_id, result = call_id or wrapped[0].call_id, wrapped[0].text
        error = error or (result if wrapped[0].failed else None)
    if isinstance(result, dict) and {"tool_name", "raw_output"} <= result.keys():  # LlamaIndex's
        error = error or (as_text(result["raw_output"]) if result.get("is_error") else None)
        result = result["raw_output"]
    if pick(result, "isError") is True:  # as MCP reports a failure
        error = error or as_text(pick(result, "content.0.text") or result)
    arguments = _arguments(span.input)
    name = span.name.removeprefix("execute_tool ")
    return call_id, Step(kind="tool", name=name, arguments=arguments, result=result, error=error)


def _arguments(given: Any) -> Any:
    bare = "{}" if given == {"input": "{}"} else bare_input(given)
    if isinstance(bare, str) and bare.startswith("{") and len(bare) < LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, MemoryError, TypeError):
            return ast.literal_eval(bare)  # LangChain logs them as Python prints a dict
    is_call = isinstance(given, dict) and "kwargs" in given
    return bare if is_call and isinstance(bare, dict) else given


def _joined(asked: Step, ran: Step) -> Step:
    result = asked.result if ran.result is None else ran.result
    arguments = asked.arguments or (ran.arguments if isinstance(ran.arguments, dict) else {})
    return asked.but(arguments=arguments, result=result, error=ran.error or asked.error)


def _key(step: Step) -> str:
    return digest(step.name, step.arguments or {})


def _came_before(request: Request, span: Span) -> bool:
    asked = request.exchange.span.start
    return request.in_history or not (asked and span.start) or asked <= span.start


def _same_id(request: Request, call_id: Any, step: Step) -> bool:
    return bool(call_id) and request.id == call_id


def _same_arguments(request: Request, call_id: Any, step: Step) -> bool:
    return _key(request.step) == _key(step)


def _same_name(request: Request, call_id: Any, step: Step) -> bool:
    return request.step.name in (step.name, *step.name.replace(".", " ").split())
