"""Runs the planted faults, and prints their table. Run it again to resume."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from urllib.parse import quote

from more_itertools import map_reduce

from benchmarks.optimizer.arms import Run
from benchmarks.planted.measure import NO_FRONT, Outcome, measure
from benchmarks.planted.tasks import FAULTS, cases_of
from rsi_pipeline.config import LOCAL
from rsi_pipeline.models import local


def report(outcomes: list[Outcome]) -> str:
    lines = [
        "| Task | Seed | Fault | Blame | Sound | Faulty | Ours | Lines | Gate | Tokens | Stock |",
        "|---|--:|---|---|--:|--:|--:|--:|---|--:|--:|",
    ]
    for each in outcomes:
        scores = [f"{each.score(arm) * 100:.0f}" for arm in ("sound", "faulty", "ours")]
        stock = f"{each.score('stock') * 100:.0f}" if "stock" in each.arms else ""
        blame = each.blame.finding + (", first" if _is_first(each) else "")
        cells = [each.task, each.seed, each.fault, blame, *scores, each.diff_lines, each.verdict]
        cells += [f"{each.arms['ours'].tokens:,}", stock]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    faulty = [each for each in outcomes if each.fault != "none"]
    return "\n".join([*lines, "", *(_summary(faulty) if faulty else []), *_sound(outcomes)])


def _is_first(outcome: Outcome) -> bool:
    return [line.text for line in outcome.blame.lines[:1]] == [outcome.line]


def _won_back(outcome: Outcome) -> float:
    """At most what was lost, so that one case cannot make up for another."""
    if outcome.verdict != "accepted" or outcome.diff_lines > 3:
        return 0
    return min(outcome.score("ours"), outcome.score("sound")) - outcome.score("faulty")


def _summary(found: list[Outcome]) -> list[str]:
    def gain(arm: str, among: list[Outcome]) -> float:
        return sum(each.score(arm) - each.score("faulty") for each in among)

    with_line = [each for each in found if each.line]
    shares = [
        sum(map(_won_back, own)) / gain("sound", own)
        for own in map_reduce(found, lambda each: each.seed).values()
    ]
    lines = [
        f"The faulty line is first in {sum(map(_is_first, with_line))} of {len(with_line)}.",
        f"Blame took {fmean(each.blame_tokens for each in found):,.0f} tokens on average.",
        f"Accepted diffs of up to three lines win back {fmean(shares):.0%}, "
        f"and by seed {', '.join(f'{share:.0%}' for share in shares)}.",
        f"A sound line was blamed in {sum(bool(each.wrongly_blamed) for each in found)} of these.",
    ]
    compared = [each for each in found if "stock" in each.arms]
    for arm in ("ours", "stock") if compared else ():
        rate = 1e7 * gain(arm, compared) / sum(each.arms[arm].tokens for each in compared)
        lines.append(f"Points for each 100,000 tokens, {arm}: {rate:.1f}.")
    cut = [e for e in found if e.arms.get(NO_FRONT, e.arms["ours"]).prompt != e.arms["ours"].prompt]
    lost = 100 * (gain("ours", cut) - gain(NO_FRONT, cut)) / len(found)
    return [*lines, f"With {NO_FRONT}, {len(cut)} searches differ, and {lost:.1f} points are lost."]


def _sound(outcomes: list[Outcome]) -> list[str]:
    found = [each for each in outcomes if each.fault == "none"]
    blamed = sum(bool(each.wrongly_blamed) for each in found)
    harmed = sum(e.verdict == "accepted" and e.score("ours") < e.score("sound") for e in found)
    return [f"Of {len(found)} sound prompts, {blamed} had a line blamed, and {harmed} were harmed."]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--banking77", type=Path, help="Also run the routing task on this folder.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--faults", nargs="+", choices=[*FAULTS, "none"], default=[*FAULTS, "none"])
    parser.add_argument("--tasks", nargs="+", choices=["policies", "teams"])
    parser.add_argument(
        "--tuning", action="store_true", help="Use the topics that are not reported."
    )
    parser.add_argument("--stock-tokens", type=int, help="A cap for stock GEPA. 0 leaves it out.")
    parser.add_argument("--model", default=LOCAL)
    parser.add_argument("--api-base")
    given = parser.parse_args()
    is_served = given.api_base or given.model != LOCAL
    outcomes = []
    with nullcontext(given.api_base) if is_served else local.serve() as api_base:
        for seed in given.seeds:
            for case in cases_of(seed, given.tuning, given.banking77):
                if case.fault not in given.faults or case.name not in (given.tasks or [case.name]):
                    continue
                name = f"{case.name}-{case.fault}-{seed}{'-tuning' * given.tuning}"
                folder = given.out / quote(given.model, safe="") / name
                if not (file := folder / "outcome.json").exists():
                    run = Run(case, seed, folder, 0, given.model, api_base, 48)
                    outcome = measure(run, 0 if case.fault == "none" else given.stock_tokens)
                    file.write_text(outcome.model_dump_json(indent=1), "utf-8")
                outcomes.append(Outcome.model_validate_json(file.read_bytes()))
    print(report(outcomes))


if __name__ == "__main__":
    main()
