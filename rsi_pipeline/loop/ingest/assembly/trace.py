"""Finds a run's input, answer, steps and parts among its spans."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial, reduce
from itertools import takewhile
from typing import Any

from more_itertools import ilen, map_reduce

from rsi_pipeline._util.text import as_text, pick, strings
from rsi_pipeline.core import transcripts
from rsi_pipeline.core.prompts import UNKNOWN, version_of
from rsi_pipeline.core.records import Part, Setup, Step, Trace, Transcript
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.assembly import exchanges as calls
from rsi_pipeline.loop.ingest.assembly.answer import agents_calls, is_same, opening_call
from rsi_pipeline.loop.ingest.assembly.exchanges import Exchange
from rsi_pipeline.loop.ingest.assembly.tools import Placed, tool_steps
from rsi_pipeline.loop.ingest.assembly.tree import Tree
from rsi_pipeline.loop.ingest.assembly.wrappers import (
    answer_in,
    bare_input,
    bare_output,
    is_printed_object,
)
from rsi_pipeline.loop.ingest.chats.messages import HIDDEN
from rsi_pipeline.loop.ingest.chats.requests import transcript_in
from rsi_pipeline.loop.ingest.chats.steps import steps_of
from rsi_pipeline.loop.ingest.values import IS_HIDDEN, storable

NO_CONTENT = (
    "its spans hold no input. Have the instrumentation record content; for OpenTelemetry's, "
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
)


def assemble(spans: Iterable[Span]) -> Trace | None:
    """None for spans that are no agent's run, such as a health check's."""
    tree = Tree(spans)
    own = [span for span in tree.spans if not tree.is_aside(span)]
    is_run = any(span.kind in ("model", "tool") or span.input or span.asked for span in own)
    if not (is_run or tree.hides_input):
        return None
    if doubt := next((span.doubt for span in own if span.doubt), None):
        raise ValueError(doubt)
    made = calls.exchanges(tree)
    told = [exchange for exchange in made if not tree.is_aside(exchange.span)]
    told = told if any(e.asked or e.said for e in told) else _told_by_wrappers(own)
    told, last = agents_calls(tree, told)
    first = opening_call(told, last)
    asker = _nearest_the_user(told, first) if first else None
    question = _input(tree.around(asker.span) if asker else own, asker)
    if question is None:
        raise ValueError(IS_HIDDEN if tree.hides_input else NO_CONTENT)
    output, error = _outcome(tree.around(last.span) if last else _last_first(tree, own), last)
    is_lost = tree.hides_output and output is None and not (error or (last and last.said))
    if is_lost or question in HIDDEN or output in HIDDEN:
        raise ValueError(IS_HIDDEN)
    steps, after = _steps(tree, told, last, output)

    def known(name: str) -> Any:
        return next((value for span in tree.spans if (value := getattr(span, name))), None)

    prompt = (first and first.prompt) or known("template")
    version = prompt and ((first and first.span.prompt_version) or version_of(prompt))
    earlier = [step for _, step in steps_of(first.asked[: first.turn])] if first else []
    answered = any(step.kind == "assistant" for step in earlier)
    trace = Trace(
        id=tree.spans[0].trace_id,
        subject=known("user") or known("conversation") or tree.spans[0].trace_id,
        time=known("start"),
        input=question,
        output=output,
        error=error,
        history=earlier if answered else [],
        steps=steps,
        steps_after=after,
        parts=_parts(tree, made, told),
        transcript=_transcript(told),
        tokens=sum(exchange.span.tokens or 0 for exchange in made) or known("tokens"),
        reference=known("reference"),
        sample_rate=known("sample_rate"),
        prompt=prompt,
        prompt_version=version or known("label") or UNKNOWN,
    )
    return storable(trace)


def _transcript(told: list[Exchange]) -> Transcript | None:
    """None unless each of the agent's calls was logged with its messages."""
    found = []
    for each in told:
        question = sum(m.role == "user" for m in each.asked[: each.turn] if m.text.strip())
        setup = each.span.setup or Setup()
        if not (own := transcript_in(each.asked, each.said, question, setup, is_whole=False)):
            return None
        found.append(own)
    return reduce(transcripts.joined, found) if found else None


def _told_by_wrappers(spans: list[Span]) -> list[Exchange]:
    """With no model call logged, an agent's span may still hold the whole conversation."""
    for span in spans:
        exchange = calls.read(span)
        if span.kind == "tool":
            continue
        has_both = any(message.role == "user" for message in exchange.said)
        messages = exchange.said if has_both else exchange.asked + exchange.said
        if users := [n for n, message in enumerate(messages) if message.role == "user"]:
            return [Exchange(span, messages[: users[-1] + 1], messages[users[-1] + 1 :], users[-1])]
        if span.said and any(message.calls for message in exchange.said):
            return [exchange]
    return []


def _nearest_the_user(told: list[Exchange], first: Exchange) -> Exchange:
    """`first` may wrap the user's words in a template, while an earlier call has them as typed."""
    earlier = (e for e in takewhile(lambda e: e is not first, told) if e.prompt and e.question)
    shown = first.question or ""
    return next((e for e in earlier if not shown or str(e.question) in shown), first)


def _last_first(tree: Tree, spans: list[Span]) -> list[Span]:
    own = (span for span in reversed(spans) if span.kind not in ("tool", "retrieval"))
    return sorted(own, key=lambda span: len(tree.above(span)))


def _input(around: list[Span], first: Exchange | None) -> Any:
    """The outermost input. An inner span's counts only if the model was shown some of it."""
    shown = "\n".join(message.text for message in first.asked) if first else ""
    for span in around:
        asked = [message for message in span.asked if pick(message, "role") != "system"]
        given = bare_input(asked or span.input)
        if given is None or span.kind in ("tool", "retrieval"):
            continue
        if not (span.parent and shown) or any(t.strip() and t in shown for t in strings(given)):
            return given
    return first and (first.question or bare_input(first.span.input))


def _outcome(around: list[Span], last: Exchange | None) -> tuple[Any, str | None]:
    for span in around:
        output = _stated(span)
        if last and last.said and (is_printed_object(output) or _is_the_call(output, last)):
            output = None
        if output is not None or span.error:
            return output, span.error
    if last is None:
        return None, None
    if last.span.kind != "model" and last.span.said:  # an agent's span that holds the whole chat
        return _stated(last.span), last.span.error
    return answer_in(last.said) if last.said else bare_output(last.span.output), last.span.error


def _stated(span: Span) -> Any:
    said = bare_output(span.said, span.input) if span.said else None
    return bare_output(span.output, span.input) if said is None else said


def _is_the_call(output: Any, last: Exchange) -> bool:
    """Where a run ends on a call, the span around it may have only that call for an output."""
    waiting = last.said[-1].calls if answer_in(last.said) is None else []
    texts = [] if isinstance(output, str) else strings(output)
    return any(
        call.name in texts or (call.id and str(call.id) in as_text(output)) for call in waiting
    )


def _steps(
    tree: Tree, told: list[Exchange], last: Exchange | None, output: Any
) -> tuple[list[Step], int]:
    """The steps in order, without the answer, and how many of them came after it."""
    placed = [
        Placed(e.span, -1, Step(kind="user", result=e.asked[-1].text))
        for e in told
        if _is_next_turn(tree, e, told)
    ]
    answer = None
    for exchange in told:
        words = _words(exchange)
        if exchange is last and words and _is_answer(exchange, words[-1].step, output):
            answer = words.pop()
        placed += words
    placed += tool_steps(tree, told)
    for span in tree.spans:
        if span.kind == "retrieval" and all(s.kind != "retrieval" for s in tree.above(span)):
            found = {"arguments": span.input, "result": span.output, "error": span.error}
            placed.append(Placed(span, 0, Step(kind="retrieval", name=span.name, **found)))
    placed.sort(key=lambda entry: (tree.order[entry.span.id], entry.position))
    after = 0
    if answer and is_same(answer.step.result, output):  # else an outer span's output came last
        after = ilen(takewhile(partial(_follows, tree, answer), reversed(placed)))
    return [entry.step.but(part=tree.path(entry.span)) for entry in placed], after


def _words(exchange: Exchange) -> list[Placed]:
    span = exchange.span
    said = [(n, s) for n, (_, s) in enumerate(steps_of(exchange.said)) if s.kind == "assistant"]
    said = said or [(0, Step(kind="assistant", result=""))] * bool(span.error)
    return [Placed(span, n, step.but(name=span.agent, error=span.error)) for n, step in said]


def _is_answer(last: Exchange, words: Step, output: Any) -> bool:
    """Words that come with a call are a step, unless they were given as the output."""
    if words.error:
        return True  # it is the trace's own error, and no step
    goes_on = any(message.calls for message in last.said[-1:])
    return output is not None and (not goes_on or is_same(words.result, output))


def _follows(tree: Tree, answer: Placed, entry: Placed) -> bool:
    if entry.span.id == answer.span.id:
        return entry.position > answer.position
    is_inside = any(outer.id == answer.span.id for outer in tree.above(entry.span))
    start, end = entry.span.start, answer.span.end
    return bool(start and end and start >= end) and not is_inside


def _is_next_turn(tree: Tree, exchange: Exchange, told: list[Exchange]) -> bool:
    """Whether the user spoke again, in a trace that holds a conversation and states no input."""
    turns = exchange.asked[exchange.turn + 1 :]
    if [message.role for message in turns[-2:]] != ["assistant", "user"] or turns[-2].calls:
        return False
    is_own_reply = any(turns[-2].text == other.text for other in told)
    return is_own_reply and not any(s.input or s.asked for s in tree.around(exchange.span))


def _parts(tree: Tree, made: list[Exchange], told: list[Exchange]) -> list[Part]:
    """A part for each conversation with a model. A side call counts if it has its own name."""
    ids, names = {e.span.id for e in told}, {tree.path(e.span) for e in told}
    counted = (e for e in made if e.span.id in ids or tree.path(e.span) not in names)
    talks = map_reduce(counted, lambda exchange: (tree.path(exchange.span), exchange.question))
    users: dict[str, set[object]] = defaultdict(set)
    for key, talk in talks.items():
        for span in (span for exchange in talk for span in tree.above(exchange.span)):
            users[span.id].add(key)

    def own(exchange: Exchange) -> list[Span]:
        return [span for span in tree.around(exchange.span) if len(users[span.id]) == 1]

    parts = []
    for (name, _), talk in talks.items():
        output, error = _outcome(own(talk[-1]), talk[-1])
        question, prompt = _input(own(talk[0]), talk[0]), talk[0].prompt or None
        parts.append(Part(name=name, input=question, output=output, error=error, prompt=prompt))
    return parts
