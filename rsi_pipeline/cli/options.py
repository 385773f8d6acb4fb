"""The options that commands share, and the session that they open."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Argument, Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import UTF_8, FieldName, known_encoding

if TYPE_CHECKING:
    from rsi_pipeline.session import Session

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder with an agent.yaml.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Model = Annotated[
    str | None,
    Option(envvar="RSI_MODEL", help="The model for every role: a litellm name, or `local`."),
]
ApiBase = Annotated[
    str | None, Option(envvar="RSI_API_BASE", help="An OpenAI-compatible endpoint, for every role.")
]
Seed = Annotated[int, Option(help="Seeds the example's data.")]
Fields = Annotated[
    list[str] | None,
    Option("--field", metavar="NAME=PATH", help="Map a field of rows in no known format."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The files' encoding, if it is not UTF-8.")
]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Trace files or folders.")]


def open_session(folder: Path, model: str | None = None, api_base: str | None = None) -> "Session":
    agent = load_agent(folder, model, api_base)  # a typo is reported before the slow import
    from rsi_pipeline.session import Session

    return Session(agent)


def fields_of(given: list[str] | None) -> dict[str, str]:
    fields = {name: path for name, _, path in (each.partition("=") for each in given or [])}
    for name, path in fields.items():
        if name not in get_args(FieldName) or not path:
            names = ", ".join(get_args(FieldName))
            raise RsiError(f"--field {name} is not NAME=PATH. The names are {names}.")
    return fields


def encoding_of(given: str | None) -> str:
    try:
        return known_encoding(given or UTF_8)
    except ValueError as error:
        raise RsiError(f"--encoding: {error}.") from None


def pass_to_jobs(model: str | None, api_base: str | None) -> None:
    """Uses the environment, because Dagster would store a run's tags and config, secrets too."""
    chosen = {"RSI_MODEL": model, "RSI_API_BASE": api_base}
    os.environ.update({name: value for name, value in chosen.items() if value})
