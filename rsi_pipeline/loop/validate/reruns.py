"""Checks, before a search spends its budget, that reruns can stand in for the agent."""

from collections import Counter

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.quality import MOST_UNSCORED
from rsi_pipeline.core.records import Match, Trace, Try, Verdict
from rsi_pipeline.core.subjects import Card
from rsi_pipeline.core.weeks import WEEK, week_of
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.loop.validate import fidelity, pairs
from rsi_pipeline.loop.validate.lineup import distinct
from rsi_pipeline.loop.validate.production import Production
from rsi_pipeline.runners.own import CHOOSE_TOOLS, HAS_TOOLS
from rsi_pipeline.runners.program import NEEDS_RUNNER, Program
from rsi_pipeline.store import Store

FIRST_LOOK, SECOND_LOOK = 32, 64  # subjects
SUSPICION = 0.3  # a difference with a p-value below this gets the second look
MOST_LEFT_OUT = 0.1  # up to this share, traces that cannot be rerun are left out and named
MOST_MEDIA = 0.5
OR_REQUESTS = "Or log each request with its messages, and import the files again."
TO_HOLD_WHOLE = "To have whole conversations held again, set runner.tools to `simulate`."
WHOLE_RUNS = f"It is about a whole run, and only single turns are rerun. {TO_HOLD_WHOLE}"
HOSTED = (
    "The agent's requests offer a tool that the provider runs, or use another prompt than yours. "
    "Such a turn is not sent again, so no edit can be tested. Set `runner` to your own code."
)
FIXES = {
    pairs.CUT: "Raise models.agent.max_tokens.",
    pairs.OUTAGE: "Check the agent and its model, and run again.",
    pairs.UNRECORDED: (
        "Set runner.tools to `simulate`, or to `live` for the tools that are safe to run again. "
        "If your own agent repeats an earlier turn's call, give it `messages`, which hold the "
        "results."
    ),
    pairs.UNJUDGED: "`rsi check` shows whether the judge answers.",
}


def unrunnable(config: AgentConfig, program: Program, traces: list[Trace]) -> str | None:
    """Why the traces cannot be rerun, as far as that is known without running anything."""
    settings, kinds = config.runner, {step.kind for t in traces for step in t.steps}
    if (unseen := sum(t.has_media for t in traces)) > MOST_MEDIA * len(traces):
        return (
            f"{unseen / len(traces):.0%} of the traces hold an image, a sound or a file. Those are "
            "not kept, so the traces cannot be rerun, and no edit can be tested."
        )
    if settings.is_own_agent:
        if not settings.tools:
            return CHOOSE_TOOLS
        return HAS_TOOLS if "tool" in kinds and settings.tools == "none" else None
    if config.components:
        return NEEDS_RUNNER.format("several prompts")
    most = MOST_LEFT_OUT * len(traces)
    if len(unlogged := [trace for trace in traces if not trace.transcript]) > most:
        if any(s.kind in ("tool", "retrieval") for t in unlogged for s in t.history + t.steps):
            return f"{NEEDS_RUNNER.format('tools')} {OR_REQUESTS}"
        if sum(trace.is_conversation for trace in unlogged) > most:
            return f"{NEEDS_RUNNER.format('whole conversations as traces')} {OR_REQUESTS}"
    if sum(not (t.has_media or program.can_rerun(t)) for t in traces if t.transcript) > most:
        return HOSTED
    for dimension in program.agent.rubric.dimensions:
        if dimension.invariant and needs_whole_runs(dimension, program, traces):
            return f"The invariant {dimension.name} cannot be checked. {WHOLE_RUNS}"
    return program.why_not_rendered(program.baseline, traces)


def needs_whole_runs(dimension: Dimension, program: Program, traces: list[Trace]) -> bool:
    due = [trace for trace in traces if dimension.applies(trace) and program.can_rerun(trace)]
    return bool(due) and not any(dimension.applies(e) for t in due for e in program.reruns(t))


def one_of_each(rubric: Rubric, program: Program, traces: list[Trace]) -> list[Trace]:
    """Each trace that can be rerun, or a random one of its turns that the rubric can score."""

    def is_scored(own: Trace) -> bool:
        return not own.turn or any(dimension.applies(own) for dimension in rubric.dimensions)

    return [own for t in traces if (own := next(filter(is_scored, program.reruns(t)), None))]


def check_fidelity(
    agent: Agent, store: Store, judge: Judge, program: Program, traces: list[Trace], scope: str
) -> tuple[list[Match], str | None]:
    """The reruns' scores beside production's, and any reason not to search.

    It reruns some of `traces`, preferring the first. The search finds these runs in the cache.
    """
    production, runner = Production(agent, store, program, judge), program.runner
    rows = _chosen(store, production, one_of_each(agent.rubric, program, traces))
    matches: list[Match] = []
    missing: list[str] = []

    def one(trace: Trace) -> tuple[Match | None, str]:
        side = pairs.rerun(runner, judge, program.baseline, trace, scope, judged_as=scope)
        match = pairs.match_of(trace, production.todays_scores(trace), *side)
        return match, pairs.why_missing(side)

    for batch in (rows[:FIRST_LOOK], rows[FIRST_LOOK:SECOND_LOOK]):
        for match, why in judge.gateway.map(one, batch, "Holding reruns against production"):
            matches += [match] if match else []
            missing.append(why)
        if fidelity.mismatch(matches) or not fidelity.mismatch(matches, SUSPICION):
            break
    differs = fidelity.mismatch(matches)
    if (lost := Counter(filter(None, missing))).total() > MOST_UNSCORED * len(missing):
        cause = lost.most_common(1)[0][0]
        return matches, (
            f"{lost.total()} of {len(missing)} reruns of today's prompt have no score, mostly "
            f"because {cause}. So no edit can be tested. {FIXES[cause]}"
        )
    if not differs and len(matches) < min(FIRST_LOOK, len(rows)) / 2:
        differs = _under_their_own_prompts(judge, program, production, rows[:FIRST_LOOK], scope)
    production.note_mismatch(rows[: len(missing)] if differs else [])
    return matches, differs and f"{differs} {likely_cause(agent.config, production)}"


def _under_their_own_prompts(
    judge: Judge, program: Program, production: Production, rows: list[Trace], scope: str
) -> str | None:
    """Where production logged another prompt, reruns of that prompt can still test the runner.

    The agent's code may add some of its text again, so it is a mismatch only if both prompts fail.
    """
    logged = [trace for trace in rows if trace.prompt and not trace.made_by]

    def matches(prompts: list[str]) -> list[Match]:
        def one(job: tuple[str, Trace]) -> Match | None:
            side = pairs.rerun(program.runner, judge, *job, scope, judged_as=scope)
            found = pairs.match_of(job[1], production.scores(job[1]), *side)
            return None if found and found.errors[1] else found

        jobs = list(zip(prompts, logged, strict=True))
        return list(filter(None, judge.gateway.map(one, jobs, "Rerunning logged prompts")))

    theirs = list(map(production.prompt_to_rerun, logged))
    differs = fidelity.mismatch(matches([program.baseline] * len(logged)))
    is_the_runners = differs and fidelity.mismatch(matches(theirs))
    return f"{differs} Reruns of the logged prompt differ too." if is_the_runners else None


def likely_cause(config: AgentConfig, production: Production) -> str:
    """Advice for the user whose reruns differ from production."""
    model = config.models.agent.name
    if production.lacks_lines:
        return (
            "Production's prompts have lines that differ from run to run, and yours has no place "
            "for them. Put a placeholder such as {customer} where they stand: it is filled from "
            "each trace's logged prompt."
        )
    if config.runner.is_own_agent:
        fix = (
            "Check that the runner has production's code and settings. If it calls api_base, "
            f"set models.agent to production's model: it is {model}."
        )
    elif production.has_requests:
        fix = f"The logged requests were sent to {model}. Set models.agent to production's model."
    else:
        fix = (
            f"The prompt alone was run on {model}. Set models.agent to production's model and "
            "runner.temperature to its temperature. If production sends more than this prompt, "
            "such as example messages, give `runner` your own code."
        )
    if production.has_conversations and not config.runner.by_turns:
        fix += " If the simulation is at fault, set runner.rerun to `turns`, or improve models.l2."
    return f"{fix} If the prompt was edited lately, log it with each trace, or wait for newer ones."


def tested_on(config: AgentConfig, verdict: Verdict, tried: Try | None = None) -> str:
    runner, model = config.runner, config.models.agent.name
    model += f" (before) and {tried.model} (after)" if tried and tried.model else ""
    if not runner.is_own_agent:
        what = "the prompt alone" if runner.by_turns else "whole runs, from the logged requests"
        return f"{'single logged turns' if verdict.turns else what}, on the model {model}"
    # No address or argument: they may hold a key, and this goes into a pull request.
    place = runner.python or (runner.command[0].rpartition("/")[2] if runner.command else "")
    kind = "function" if runner.python else "command" if runner.command else "endpoint"
    return f"the {f'{kind} {place}'.strip()}, with {model} for any call to api_base"


def _chosen(store: Store, production: Production, traces: list[Trace]) -> list[Trace]:
    """One trace of each subject and input, in an order that does not depend on their scores."""
    since = store.window()[1] - WEEK

    def rank(trace: Trace) -> tuple[bool, ...]:
        is_old = not trace.time or week_of(trace.time) < since
        is_other = not production.may_be_todays(trace)
        return is_other, is_other and not production.has_mismatched(trace), is_old

    known = {trace.id: trace for trace in sorted(traces, key=rank)}
    return [known[card.id] for card in distinct(map(Card.of, known.values()), most=SECOND_LOOK)]
