"""L1 on planted faults, beside a judge that writes a note and gives a level."""

from collections import defaultdict

from benchmarks.judges import planted
from benchmarks.judges.bench import Bench, share, table
from benchmarks.judges.planted import RUBRIC, Planted
from rsi_pipeline.core.records import Score
from rsi_pipeline.loop.judge.judge import Judge

# The plain judge is told all that the rubric's checklists and checks stand for.
PLAIN_LEVELS = {
    planted.TITLES: [
        "None of the titles was stated or searched for.",
        "Some titles are right, but one is left out or one is invented.",
        "Every title that was stated or searched for is there, and no other.",
    ],
    planted.DOMAIN: [
        "It is a job title, or a field in which the member has no experience.",
        "It is only one skill of the member's field.",
        "It is the field of the member's title and skills.",
    ],
    planted.SKILLS: [
        "The member has none of the skills.",
        "The member has some of the skills, but not all.",
        "The member has every one of the skills.",
    ],
    planted.CITATIONS: [
        "No citation is in the input.",
        "Some citations are in the input, but not all.",
        "Every citation is in the input.",
    ],
}


def plain(judge: Judge) -> Judge:
    dimensions = [
        d.model_copy(
            update={
                "description": f"{d.description} Letter case and format do not matter.",
                "levels": dict(enumerate(PLAIN_LEVELS[d.name], 1)),
                "checklist": None,
                "check": None,
                "ignore_case": False,
            }
        )
        for d in map(RUBRIC.dimension, PLAIN_LEVELS)
    ]
    rubric = RUBRIC.model_copy(update={"dimensions": dimensions})
    return Judge(rubric, judge.settings, judge.gateway)


def scores(judge: Judge, cases: list[Planted]) -> list[Score]:
    return judge.gateway.map(
        lambda case: judge.score(case.trace, judge.rubric.dimension(case.dimension)), cases, "L1"
    )


def report(bench: Bench, each: int, tuning: bool) -> str:
    cases = planted.cases(each, tuning)
    with bench.session("planted", RUBRIC) as session:
        arms = [scores(judge, cases) for judge in (session.judge, plain(session.judge))]

    groups: dict[str, list[int]] = defaultdict(list)
    for number, case in enumerate(cases):
        groups[f"Level {case.level}"].append(number)
        if not RUBRIC.dimension(case.dimension).is_coded:
            groups[f"Level {case.level}, where L1 asks the model"].append(number)
        groups[f"Change: {case.change.lower()}"].append(number)
    rows = [
        [name, *(share(arm[n].level == cases[n].level for n in groups[name]) for arm in arms)]
        for name in sorted(groups, key=lambda name: (name.startswith("Change"), name))
    ]
    return table(["Cases", "L1 is right", "A plain judge is right"], rows)
