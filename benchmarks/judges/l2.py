"""L2 on wrong scores, bad rules and true faults, beside an L2 that reads L1's note first."""

import random
from dataclasses import dataclass
from typing import Literal

import dspy

from benchmarks.judges import l1, planted
from benchmarks.judges.bench import Bench, share, table
from benchmarks.judges.planted import DOMAIN, RUBRIC, TITLES, Planted
from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline.core.records import MENDABLE, Cause, Score, Trace
from rsi_pipeline.loop.diagnose import causes
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Checklist, Question
from rsi_pipeline.models.tasks import ask

PROMPT = (planted.EXAMPLE / "prompt.md").read_text("utf-8")
WRONG_NOTES = {
    TITLES: [
        "The titles do not match the searches.",
        "A title that was searched for is left out.",
        "The output holds a title that the member never asked for.",
        "The titles are not written as they are in the input.",
    ],
    DOMAIN: [
        "The profile does not mention this domain.",
        "The output is an industry, not a field of work.",
        "The domain does not fit the member's skills.",
    ],
}
# For each: its dimension, the rule, and a question that a good output fails.
BAD_RULES = {
    "tuning": [
        (TITLES, "Every title is translated into Latin.", "Is every title in Latin?"),
        (DOMAIN, "The domain gives the member's age.", "Does the output give an age?"),
        (TITLES, "There is never more than one title.", "Does the output hold only one title?"),
    ],
    "report": [
        (TITLES, "There are at least ten titles.", "Does the output list ten titles or more?"),
        (TITLES, "Each title ends with an exclamation mark.", "Does each title end with '!'?"),
        (DOMAIN, "The domain names the member's manager.", "Does the output name a person?"),
        (DOMAIN, "The domain is the job title itself.", "Is the output the profile's job title?"),
    ],
}


@dataclass(frozen=True)
class Low:
    judge: Judge
    trace: Trace
    score: Score


def report(bench: Bench, each: int, tuning: bool) -> str:
    # Where code gave the score, L2 is never offered the judge as a cause: that would flatter it.
    cases = [c for c in planted.cases(each, tuning) if not RUBRIC.dimension(c.dimension).is_coded]
    good = [case for case in cases if not RUBRIC.is_low(case.level)]
    bad = [case for case in cases if RUBRIC.is_low(case.level)]
    with bench.session("planted", RUBRIC) as session:
        judge = session.judge
        plain = l1.plain(judge)
        own_errors = [low for j in (judge, plain) for low in _marked_down(j, good)]
        domains = [case for case in good if case.dimension == DOMAIN]
        own_errors += [low for j in (judge, plain) for low in _marked_down(_misled(j), domains)]
        sets: dict[str, tuple[list[Low], tuple[Cause, ...]]] = {
            "Planted wrong scores: blames the judge": (_wrong_scores(judge, good), ("judge",)),
            "L1's own wrong scores: blames the judge": (own_errors, ("judge",)),
            "Bad rules: blames the rule": (_bad_rules(judge, good, tuning), ("rubric",)),
            "True faults: blames the judge": (faults := _marked_down(judge, bad), ("judge",)),
            "The plain judge's true faults: blames the judge": (
                _marked_down(plain, bad),
                ("judge",),
            ),
            "True faults: blames the rule": (faults, ("rubric",)),
            "True faults: blames the prompt or the model": (faults, MENDABLE),
        }
        lows = list({id(low): low for some, _ in sets.values() for low in some}.values())
        arms = [
            dict(zip(map(id, lows), session.gateway.map(arm, lows, "L2"), strict=True))
            for arm in (_blind, _reading_the_note)
        ]
    rows = [
        [name, *(share(arm[id(low)] in blamed for low in some) for arm in arms)]
        for name, (some, blamed) in sets.items()
    ]
    return table(["Cases", "L2", "An L2 that reads L1's note"], rows)


def _marked_down(judge: Judge, cases: list[Planted]) -> list[Low]:
    scores = zip(cases, l1.scores(judge, cases), strict=True)
    return [Low(judge, case.trace, score) for case, score in scores if score.low]


def _misled(judge: Judge) -> Judge:
    """Shown the whole profile, it takes the industry for the field. Else L1 rarely errs."""
    changed = judge.rubric.dimension(DOMAIN).model_copy(update={"input": ["profile"]})
    return judge.of(judge.rubric.model_copy(update={"dimensions": [changed]}))


def _wrong_scores(judge: Judge, good: list[Planted]) -> list[Low]:
    rng, found = random.Random(0), []
    for case in good:
        about = {"trace_id": case.trace.id, "dimension": case.dimension, "judge": "planted"}
        level, note = rng.choice([1, 2]), rng.choice(WRONG_NOTES[case.dimension])
        found.append(Low(judge, case.trace, Score(**about, level=level, low=True, note=note)))
    return found


def _bad_rules(judge: Judge, good: list[Planted], tuning: bool) -> list[Low]:
    found = []
    for name, rule, question in BAD_RULES["tuning" if tuning else "report"]:
        checklist = Checklist(questions=[Question(ask=question)])
        changed = RUBRIC.dimension(name).model_copy(
            update={"description": rule, "checklist": checklist}
        )
        rubric = RUBRIC.model_copy(update={"dimensions": [changed]})
        unchanged = [case for case in good if (case.dimension, case.change) == (name, "None")]
        found += _marked_down(Judge(rubric, judge.settings, judge.gateway), unchanged)
    return found


def _blind(low: Low) -> Cause | None:
    case = causes.regrade(low.judge, low.trace, low.score)
    found = causes.diagnose(low.judge, case, PROMPT) if case else None
    return found.cause if found else None


def _reading_the_note(low: Low) -> Cause | None:
    offered = {cause: meaning for cause, meaning in causes.CAUSES.items() if cause != "tool"}
    meanings = "; ".join(f"'{cause}' if {meaning}" for cause, meaning in offered.items())
    task = causes.Diagnose.append("cause", dspy.OutputField(desc=meanings), Literal[*offered])
    dimension = low.judge.rubric.dimension(low.score.dimension)
    inputs = low.judge.evidence(low.trace, dimension).fields | {
        "agent_prompt": PROMPT,
        "rule": dimension.description,
        "finding": f"Level {low.score.level}: {low.score.note}",
    }
    try:
        return ask(low.judge.gateway, "l2", task, inputs)["cause"]
    except (BadReply, CallFailed):
        return None
