"""The reports that the terminal, the Dagster UI and a pull request share."""

import json
from collections.abc import Callable
from typing import Any

import jinja2

from rsi_pipeline._util import text
from rsi_pipeline.core import prompts
from rsi_pipeline.core.failures import Failure

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rsi_pipeline"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
NUMBERS: dict[str, Callable[..., str]] = {
    "counted": text.count,
    "points": lambda share: f"{share * 100:+.1f}",
    "score": lambda share: "-" if share is None else f"{share * 100:.1f}",
    "span": lambda ends: "{:.0f} to {:.0f}".format(*(end * 100 for end in ends)) if ends else "-",
    "quality": lambda week: (
        NUMBERS["score"](week.quality)
        + (f" ({week.left_out:.0%} left out)" if week.scored and week.leaves_much_out else "")
    ),
    "percent": lambda share: "-" if share is None else f"{share:.0%}",
    "moment": lambda time: f"{time:%Y-%m-%d %H:%M} UTC",
    "figure": lambda number: "-" if number is None else f"{number:z.2f}",
}


def _quoted(failure: Failure) -> str:
    """The failure as JSON in a code block, so that its text cannot add lines to the report."""
    parts = {"error": True, "stack": True, "label": {"description"}}
    shown = failure.model_dump(include=parts, exclude_none=True)  # type: ignore[arg-type]
    shown |= failure.evidence.model_dump(exclude={"screenshots"}, exclude_none=True)
    shown["stack"] = failure.stack.splitlines()
    return text.code_block(json.dumps(shown, indent=1), "json")


_templates.filters |= NUMBERS | {"code": text.code_span, "block": text.code_block}
_templates.filters["quoted"] = _quoted
_templates.globals["diff"] = prompts.diff_of


def render(template: str, **values: Any) -> str:
    """Whatever a model or a trace wrote must pass through the `code` or `block` filter."""
    return _templates.get_template(f"{template}.md.jinja").render(**values).strip() + "\n"
