"""Both errors of the guard against copying: python -m benchmarks.copying BANKING77_TRAIN_CSV"""

import csv
import random
import sys
from pathlib import Path

import yaml

from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.user_data import UserData

SIZES, SEEDS, QUEUES = (100, 200, 2000), range(5), 20
PROMPT = Path(__file__).parents[1] / "agents/support_routing/prompt.md"


def main(data: Path) -> None:
    cases = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    with data.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    print("| Traces | Leaks that pass | Rules refused | Definitions refused |\n|--:|--:|--:|--:|")
    for size in SIZES:
        passed, rules, definitions = [], [], []
        for seed in SEEDS:
            rng = random.Random(seed)
            queues = rng.sample(sorted(cases["definitions"]), QUEUES)
            traffic = rng.sample([row["text"] for row in rows if row["category"] in queues], size)
            traffic += dict.fromkeys(wrote for wrote, _ in cases["leaks"])
            traces = (Trace(id=str(n), subject=str(n), input=t) for n, t in enumerate(traffic))
            guard = UserData(traces, PROMPT.read_text().replace("QUEUE_NAMES", ", ".join(queues)))
            passed += [not guard.copied(rule) for _, rule in cases["leaks"]]
            rules += [bool(guard.copied(rule)) for rule in cases["rules"]]
            definitions += [bool(guard.copied(f"{q}: {cases['definitions'][q]}")) for q in queues]
        cells = (f"{sum(each)} of {len(each)}" for each in (passed, rules, definitions))
        print(f"| {size:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
