"""Names the component that each part of a trace belongs to."""

from collections.abc import Mapping
from typing import Any

from rsi_pipeline._util.words import words
from rsi_pipeline.config import Component
from rsi_pipeline.core.records import PATH


def with_components(components: Mapping[str, Component], trace: Any) -> Any:
    """Names each part of a trace, or of a rerun's result, after its component."""
    if not components:
        return trace

    def component(path: str) -> str:
        """The innermost span decides, since a supervisor's lies around the others."""
        for span in reversed(path.split(PATH)):
            for name, each in components.items():
                if words(span) in map(words, [name, *each.spans]):
                    return name
        return path

    return trace.but(
        parts=[part.but(name=component(part.name)) for part in trace.parts],
        steps=[step.but(part=component(step.part)) for step in trace.steps],
    )
