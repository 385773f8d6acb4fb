"""Holds a conversation again, from the customer's first message to its end."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.core.records import ChatMessage, Step, Trace, Usage
from rsi_pipeline.core.tool_calls import Mode, is_same_call, mode_of, not_yet_made
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.logged import Logged
from rsi_pipeline.runners.rollout import Ran, Runner, together

MOST_REQUESTS = 25  # for one message, beyond the calls that production made in all
# Answers the customer's last message. Takes the steps since the input, and a cache scope.
Answer = Callable[[list[Step], str], Ran]


def converse(gateway: Gateway, answer: Answer, trace: Trace, scope: str) -> Ran:
    """Every later message is simulated, even where the real one would fit.

    Otherwise the baseline would meet the real customer, and only the edit the simulated one.
    """
    from rsi_pipeline.runners.simulated import customers_reply  # imports DSPy

    steps, runs = list[Step](), list[Ran]()
    most = 2 * sum(step.kind == "user" for step in trace.steps) + 2
    while True:
        runs.append(ran := answer(steps, f"{scope} message {len(runs)}"))
        steps = steps + ran.steps
        if ran.error or ran.unrecorded or ran.usage.cut or len(runs) > most:
            break
        told = [*steps, Step(kind="assistant", result=ran.output)]
        if not (said := customers_reply(gateway, trace, told, scope)):
            break
        steps = [*told, Step(kind="user", result=said)]
    usage = together([run.usage for run in runs]).but(replies=len(runs))
    parts, tokens = [p for run in runs for p in run.parts], usage.tokens and round(usage.tokens)
    return ran.but(steps=steps, parts=parts, tokens=tokens, usage=usage, checked={})


def first_message(trace: Trace) -> Trace:
    """A run that needs no customer, for trying a runner."""
    return trace.but(steps=trace.tool_calls) if trace.is_conversation and not trace.turn else trace


def by_own_agent(runner: Runner, prompt: str, trace: Trace) -> Answer:
    def answer(steps: list[Step], scope: str) -> Ran:
        said = [*trace.history, Step(kind="user", result=trace.input), *steps]
        left = not_yet_made(trace.tool_calls, [step for step in steps if step.kind == "tool"])
        ran: Ran = runner(
            prompt, trace.but(input=said[-1].result, history=said[:-1], steps=left), scope
        )
        return ran

    return answer


@dataclass
class ToolLoop:
    """An `Answer` for an agent that has no runner. It has no code to run a tool with."""

    logged: Logged
    gateway: Gateway
    modes: dict[str, Mode]
    prompt: str
    trace: Trace
    messages: list[ChatMessage] = field(default_factory=list)

    def __call__(self, steps: list[Step], scope: str) -> Ran:
        trace, transcript = self.trace, self.trace.transcript
        assert transcript
        first = transcript.requests[0]
        if steps:
            self.messages.append({"role": "user", "content": steps[-1].result})
        else:
            self.messages = self.logged.under(self.prompt, trace, transcript.sent(first))
        own, usages = list[Step](), list[Usage]()
        for number in range(len(trace.tool_calls) + MOST_REQUESTS):
            request = transcript.requests[min(number * (not steps), len(transcript.requests) - 1)]
            ran, reply = self.logged.send(
                self.messages, trace, transcript.setups[request.setup], scope
            )
            self.messages = [*self.messages, reply]
            usages.append(ran.usage)
            ids = (call["id"] for call in reply.get("tool_calls", []))
            for step in ran.steps:
                if step.kind == "tool":
                    made = [each for each in steps + own if each.kind == "tool"]
                    if not (found := self._result(step, made, usages)):
                        lost = [one_line(step.name, 60)]
                        return Ran(steps=[*own, step], unrecorded=lost, usage=together(usages))
                    step, text = found, found.error or as_text(found.result)
                    self.messages.append(
                        {"role": "tool", "tool_call_id": next(ids), "content": text}
                    )
                own.append(step)
            if not reply.get("tool_calls"):
                usage = together(usages)
                return ran.but(steps=own, usage=usage, tokens=round(usage.tokens or 0))
        return Ran(steps=own, error="It kept calling tools.", usage=together(usages))

    def _result(self, call: Step, made: list[Step], usages: list[Usage]) -> Step | None:
        for each in not_yet_made(self.trace.tool_calls, made):
            if is_same_call(each, call) and (each.error or each.result is not None):
                usages.append(Usage(results=1))
                return call.but(result=each.result, error=each.error)
        if mode_of(call.name, self.modes) != "simulate":
            return None
        from rsi_pipeline.runners.simulated import tools_result  # imports DSPy

        usages.append(Usage(results=1, simulated=1))
        return call.but(
            result=tools_result(self.gateway, self.logged.tools, self.trace, made, call)
        )
