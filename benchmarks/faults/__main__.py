from typing import Annotated

import typer

from benchmarks.faults import scenarios
from benchmarks.faults.world import world


def main(
    only: Annotated[list[str] | None, typer.Argument(help="Default: every fault.")] = None,
    seed: int = 0,
) -> None:
    """Needs Postgres and Redis installed, and starts its own of each."""
    known = {scenario.__name__: scenario for scenario in scenarios.ALL}
    if unknown := set(only or ()) - known.keys():
        raise typer.BadParameter(f"{unknown.pop()} is none of {', '.join(known)}")
    calm, held = scenarios.undisturbed(), True
    print("| Fault | Result |\n|---|---|")
    for name in only or known:
        try:
            with world(seed) as disturbed:
                result = known[name](disturbed, calm)
        except AssertionError as error:
            result, held = f"BROKEN: {error}", False
        print(f"| `{name}` | {result} |", flush=True)
    raise typer.Exit(not held)


if __name__ == "__main__":
    typer.run(main)
