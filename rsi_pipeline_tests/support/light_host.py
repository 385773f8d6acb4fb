"""A program that has only the light install. Its arguments are an agent's folder and texts."""

import importlib
import json
import pkgutil
import sys
from pathlib import Path

import rsi_pipeline


@rsi_pipeline.tool
def pay(order: int) -> tuple[str, int]:
    Path("paid").touch(exist_ok=False)
    return "paid", order


def main(folder, *texts):
    with rsi_pipeline.record(texts, prompt="Be kind.") as run:
        run.output = pay(7)
    try:
        with rsi_pipeline.watch(folder, timeout=120):
            raise KeyError("a captcha for ada@example.com")
    except KeyError:
        pass
    (row,) = (json.loads(file.read_text()) for file in Path("traces").iterdir())
    with rsi_pipeline.replay({"recorded": row["steps"]}):
        assert pay(7) == ("paid", 7)
    for module in pkgutil.walk_packages(rsi_pipeline.sdk.__path__, "rsi_pipeline.sdk."):
        importlib.import_module(module.name)
    print(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
