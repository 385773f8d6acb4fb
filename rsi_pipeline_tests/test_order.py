"""Which words are the agent's answer, and where they stand among its steps."""

import json

import pytest

from rsi_pipeline.loop.ingest.readers import files
from rsi_pipeline.loop.ingest.readers.rows import to_trace
from rsi_pipeline.loop.judge.evidence import evidence_for, for_review
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.runners.rollout import Ran, roll_out
from rsi_pipeline.web import render
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.shop import JUDGED

PROMPT = "You help the customers of a ferry line. Look bookings up, and ask before you cancel one."
QUESTION, CONFIRM = (
    "Cancel my crossing on Friday.",
    "Please confirm that I should cancel booking 7.",
)
CANCEL = {"id": "c1", "type": "function", "function": {"name": "cancel", "arguments": "{}"}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "cancelled"}
FIT = Dimension(**JUDGED)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


ASKED = [say("system", PROMPT), say("user", QUESTION)]
CALLING = say("assistant", None, tool_calls=[CANCEL])
CHAT = [*ASKED, say("assistant", CONFIRM), say("user", "Yes."), CALLING, RESULT]
TOOL = {"openinference.span.kind": "TOOL", "tool.name": "cancel", "output.value": "cancelled"}


def call(prompt, question, reply, *earlier):
    asked = [say("system", prompt), *earlier, say("user", question)]
    return runs.openinference(asked, say("assistant", reply))[0]


def export(*attributes, root=None, names=()):
    """One span after another, under a root."""
    return runs.otlp(
        {"id": f"{n + 1:016x}", "parent": f"{1:016x}" if n else "", "attributes": each}
        | {"name": dict(names).get(n, "step"), "failed": False, "events": []}
        | {"start": runs.START + n, "end": runs.START + (n + 1 if n else 99)}
        for n, each in enumerate([root or {}, *attributes])
    )


def read(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    (trace,), bad_rows = files.read_files([tmp_path / "a.json"])
    assert not bad_rows
    return trace


def events(trace):
    """As a judge reads them."""
    text = json.dumps(evidence_for(FIT, trace, 9000).fields)
    return sorted(("Please confirm", "cancel("), key=text.index)


STEPS = [say("assistant", CONFIRM), {"kind": "tool", "name": "cancel", "arguments": {}}]
ANSWERS_FIRST = {
    "chat": {"messages": CHAT},
    "one message": {"messages": [*ASKED, CALLING | {"content": CONFIRM}, RESULT]},
    "steps": {"input": QUESTION, "steps": STEPS},
    "steps and output": {"input": QUESTION, "output": CONFIRM, "steps": STEPS},
    "stated": {"input": QUESTION, "output": CONFIRM, "steps": STEPS[1:], "steps_after": 1},
    "spans": export(call(PROMPT, QUESTION, CONFIRM), TOOL),
    "spans with an output": export(
        runs.openinference(ASKED, CALLING | {"content": CONFIRM})[0],
        TOOL,
        root={"output.value": CONFIRM},
    ),
}


@pytest.mark.parametrize("name", ANSWERS_FIRST)
def test_a_judge_sees_the_answer_before_the_call_that_followed_it(tmp_path, name):
    trace = read(tmp_path, ANSWERS_FIRST[name])
    assert (trace.output, events(trace)) == (CONFIRM, ["Please confirm", "cancel("])
    answer, *_, cancelling = for_review(FIT, trace, 9000)["steps"]
    assert ("the output" in answer, CONFIRM in answer, "tool cancel(" in cancelling) == (True,) * 3


def test_calls_that_came_before_the_answer_stay_before_it(tmp_path):
    hosted = {"type": "server_tool_use", "id": "s", "name": "cancel", "input": {}}
    reply = say("assistant", [hosted, {"type": "text", "text": CONFIRM}])
    only_the_last = runs.openinference([*ASKED, CALLING, RESULT], say("assistant", CONFIRM))[0]
    later = call(PROMPT, QUESTION, "Is there anything else?")
    for document in (
        {"messages": [*ASKED, reply]},
        export(only_the_last),
        export(only_the_last, later),
    ):
        assert events(read(tmp_path, document)) == ["cancel(", "Please confirm"]


def test_a_run_that_ends_on_a_call_keeps_the_words_that_came_with_it(tmp_path):
    trace = read(tmp_path, export(runs.openinference(ASKED, CALLING | {"content": CONFIRM})[0]))
    assert (trace.output, [step.kind for step in trace.steps]) == (None, ["assistant", "tool"])


def test_a_greeting_comes_before_the_input():
    trace = to_trace({"messages": [say("assistant", "Ahoy!"), *CHAT[1:3]]})
    assert ([turn.result for turn in trace.history], trace.steps) == (["Ahoy!"], [])


def test_a_rerun_does_not_inherit_the_place_of_the_answer():
    trace = to_trace({"messages": CHAT})
    rerun = roll_out(lambda *_: Ran(output=CONFIRM, steps=trace.tool_calls), PROMPT, trace)
    assert (trace.steps_after, rerun.steps_after) == (2, 0)


def test_inspect_shows_what_came_after_the_output(tmp_path, rsi):
    (tmp_path / "a.json").write_text(json.dumps({"messages": CHAT}))
    assert 'after output   ["user", "cancel"]' in rsi("inspect", "a.json").out


ANSWER = call(PROMPT, QUESTION, CONFIRM)
TRANSCRIPT = f"User: {QUESTION}\nAssistant: {CONFIRM}"
LONG = "Can I get my money back? Is there a boat on Saturday? May I take my bicycle and my dog?"
SIDE_CALLS = {
    "title": call("Write a short title for this conversation.", QUESTION, "Cancelling a crossing"),
    "summary": call("Summarize the conversation so far.", TRANSCRIPT, LONG * 4),
    "follow-ups": call("Suggest three follow-up questions.", "Go on.", LONG, *CHAT[1:3]),
    "guardrail": call("Is this text fit to show? Say safe or unsafe.", CONFIRM, "safe"),
    "title in Chinese": call("为这段对话写一个标题。", QUESTION, "取消周五的船票"),
    "summary in German": call("Fasse das Gespräch zusammen.", TRANSCRIPT, LONG * 2),
}


@pytest.mark.parametrize("name", SIDE_CALLS)
def test_a_side_call_after_the_answer_is_neither_the_answer_nor_a_step(tmp_path, name):
    trace = read(tmp_path, export(ANSWER, SIDE_CALLS[name]))
    assert (trace.input, trace.output, trace.prompt, trace.steps) == (QUESTION, CONFIRM, PROMPT, [])
    assert (trace.tokens, [part.output for part in trace.parts]) == (30, [CONFIRM])


@pytest.mark.parametrize("name", ["title", "title in Chinese"])
def test_a_side_call_before_the_answer_does_not_give_the_prompt(tmp_path, name):
    trace = read(tmp_path, export(SIDE_CALLS[name], ANSWER))
    assert (trace.input, trace.output, trace.prompt) == (QUESTION, CONFIRM, PROMPT)


def test_a_side_call_is_known_by_its_spans_name(tmp_path):
    document = export(ANSWER, call(PROMPT[::-1], "?", LONG * 4), names={2: "generateChatTitle"})
    assert read(tmp_path, document).output == CONFIRM


HANDOFF = runs.openinference([say("system", PROMPT * 3), ASKED[1]], CALLING)[0]
PREPARED = {
    "router": [call("Name the desk for this message. " * 20, QUESTION, "bookings"), ANSWER],
    "handoff": [HANDOFF, runs.openinference([*ASKED, CALLING, RESULT], CHAT[2])[0]],
    "fresh handoff": [HANDOFF, ANSWER],
    "rewritten query": [
        call("Rewrite this as a search query.", QUESTION, "cancel friday crossing booking"),
        {"openinference.span.kind": "RETRIEVER"},
        call("Answer from the notes.", f"cancel friday crossing booking\n{QUESTION}", CONFIRM),
    ],
    "clock in the prompt": [
        call(f"{PROMPT} It is 10:01.", QUESTION, LONG * 4),
        call(f"{PROMPT} It is 10:02.", "Friday.", CONFIRM, ASKED[1], say("assistant", LONG * 4)),
    ],
}


@pytest.mark.parametrize("name", PREPARED)
def test_a_call_that_prepares_the_answer_is_not_taken_for_it(tmp_path, name):
    trace = read(tmp_path, export(*PREPARED[name]))
    assert (trace.input, trace.output) == (QUESTION, CONFIRM)


def test_an_output_around_all_calls_settles_which_one_answered(tmp_path):
    title = "Cancelling a crossing"
    trace = read(tmp_path, export(ANSWER, SIDE_CALLS["title"], root={"output.value": title}))
    assert (trace.output, [step.result for step in trace.steps]) == (title, [CONFIRM])


TITLING = [say("system", "Generate a title for the chat."), say("user", TRANSCRIPT)]
TITLE = say("assistant", "Ferry")


def test_a_title_is_not_the_answer_of_a_chat_or_of_a_plain_row():
    chat = to_trace({"messages": [*CHAT[:3], *TITLING, TITLE]})
    plain = to_trace({"input": QUESTION, "steps": [CHAT[2], TITLE | {"name": "generate_title"}]})
    assert [(t.output, t.steps) for t in (chat, plain)] == [(CONFIRM, [])] * 2
    assert chat.prompt == PROMPT


def test_a_gateways_row_for_a_title_is_set_aside_unless_titles_are_all_there_is(tmp_path):
    rows = [
        {"messages": asked, "response": said}
        for asked, said in [(ASKED, CHAT[2]), (TITLING, TITLE)]
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    (trace,), (bad,) = files.read_files([tmp_path / "a.json"])
    assert (trace.output, bad.row, "side call about row 1" in bad.cause) == (CONFIRM, 2, True)
    assert read(tmp_path, rows[1:]).output == "Ferry"


def test_the_pages_show_the_output_between_the_steps_around_it():
    trace = to_trace({"messages": CHAT})
    shown = render._templates.get_template("pieces.html").module.whole(trace)
    assert shown.index(QUESTION) < shown.index(CONFIRM) < shown.index("cancelled")
    shown = render._templates.get_template("pieces.html").module.one_run(trace, "")
    assert shown.index(CONFIRM) < shown.index("After the output") < shown.index("cancelled")
