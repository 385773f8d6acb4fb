"""Weekly runs of `rsi run` on heavy traffic, with three judged dimensions and no setting."""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from benchmarks.rounds.playing import MAIN, Player
from benchmarks.rounds.worlds import World
from rsi_pipeline.cli.loop import run
from rsi_pipeline_tests.support.endpoint import Endpoint
from rsi_pipeline_tests.support.shop import week

WORLD = World(wins=0.15, losses=0.15, judge_noise=0.05)


def weekly_runs(folder: Path, endpoint: Endpoint, traces: int, weeks: int) -> Iterator[Any]:
    """Gives each run's JSON, with its own week. The edit is useless, so no proposal ever waits."""
    player = Player(WORLD, 0, folder, endpoint)
    (main,) = player.dimensions()
    others = [main | {"name": name, "description": f"{MAIN} So is {name}."} for name in "ab"]
    player.shop.rubric(main, *others)
    for ago in range(weeks, 0, -1):
        names = (f"w{ago}x{number}" for number in range(traces))
        rows = (json.dumps(player.row(name, name, name, "new", ago)) + "\n" for name in names)
        (folder / f"traces/{week(ago)}.jsonl").write_text("".join(rows))
        with redirect_stdout(io.StringIO()) as printed:
            run(folder, as_json=True)
        endpoint.requests.clear()
        found = json.loads(printed.getvalue())
        own = [each for each in found["scorecard"]["weeks"] if each["week"] == str(week(ago))]
        yield found | {"week": own[0]}
