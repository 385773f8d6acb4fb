"""The reports that the terminal, the Dagster UI and a pull request share."""

from collections.abc import Callable
from typing import Any

import jinja2

from rsi_pipeline import prompts, text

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
    "percent": lambda share: "-" if share is None else f"{share:.0%}",
    "figure": lambda number: "-" if number is None else f"{number:z.2f}",
}
_templates.filters |= NUMBERS | {"code": text.code_span, "block": text.code_block}
_templates.globals["diff"] = prompts.diff_of


def render(template: str, **values: Any) -> str:
    """Whatever a model or a trace wrote must pass through the `code` or `block` filter."""
    return _templates.get_template(f"{template}.md.jinja").render(**values).strip() + "\n"
