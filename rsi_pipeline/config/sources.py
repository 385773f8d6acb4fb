"""Where traces come from, and what is taken out of them."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rsi_pipeline.settings import Address, Settings, Variable

FieldName = Literal[
    "id",
    "subject",
    "time",
    "input",
    "output",
    "messages",
    "steps",
    "history",
    "error",
    "tokens",
    "reference",
    "prompt",
    "prompt_version",
]


def _compiles(pattern: str) -> str:
    try:
        if re.search(pattern, ""):
            raise ValueError("the regular expression matches empty text")
    except re.error as error:
        raise ValueError(f"the regular expression is invalid: {error}") from error
    return pattern


class Redaction(Settings):
    enabled: bool = True
    patterns: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z_]*$")],
        Annotated[str, AfterValidator(_compiles)],
    ] = {}
    """Your own regular expressions, each under the name that its stand-ins get."""
    keep: list[str] = []
    """Values that stay as they are, such as your own support address."""


class Langfuse(Settings):
    url: Address = "https://cloud.langfuse.com"
    version: Literal[3, 4] = 4
    """The server's. Langfuse Cloud is 4."""
    environment: str | None = None
    """Pull only this environment's traces."""
    page_size: int = Field(100, ge=1, le=1000)
    """Lower it if a page passes Langfuse's 5 MB."""
    public_key_env: Variable = "LANGFUSE_PUBLIC_KEY"
    secret_key_env: Variable = "LANGFUSE_SECRET_KEY"
