"""Finds the agent's model and tools in its traces."""

import re
from collections import Counter

from rsi_pipeline._util.errors import CallFailed, ModelDown
from rsi_pipeline.config import Model
from rsi_pipeline.core.logged_prompts import time_of
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.tool_schemas import Schema, inferred_from, logged_in
from rsi_pipeline.models import provider, requests
from rsi_pipeline.models.gateway import GREETING
from rsi_pipeline.models.library import litellm

NEWEST = 200
PLAIN_NAME = re.compile(r"[A-Za-z][\w.:@/-]{0,100}")
# Their keys are all that a call needs. A log cannot have us reach for any other provider.
KEYED = ("openai", "anthropic", "gemini", "mistral", "deepseek", "groq", "xai", "openrouter")
NOT_DESCRIBED = (
    "The logs hold no schemas of the tools, so tools.json has only the names and arguments that "
    "the calls show. Replace it with your own, or reruns may do worse than production."
)


def model_in(traces: list[Trace]) -> str | None:
    newest = sorted(traces, key=time_of)[-NEWEST:]
    names = Counter(s.model for t in newest if t.transcript for s in t.transcript.setups)
    return next((name for name, _ in names.most_common() if PLAIN_NAME.fullmatch(name)), None)


def find_model(traces: list[Trace], given: Model) -> tuple[str, list[str]]:
    """The logged model if it can be reached, and else the given one with a warning."""
    if not (logged := model_in(traces)) or logged == given.name.rpartition("/")[2]:
        return given.name, []
    if found := _served(logged, given) if given.api_base else _keyed(logged):
        return found, []
    return given.name, [
        f"The logs name the model {logged}, which cannot be reached from here. Edits are tested on "
        "models.agent in agent.yaml, so set it to that model, and give its key."
    ]


def find_tools(traces: list[Trace]) -> tuple[list[Schema], list[str]]:
    newest = sorted((trace for trace in traces if trace.transcript), key=time_of)
    if logged := logged_in(newest[-NEWEST:]):
        return list(logged.values()), []
    inferred = list(inferred_from(newest).values())
    return inferred, [NOT_DESCRIBED] * bool(inferred)


def _served(name: str, given: Model) -> str | None:
    if given.is_local:
        return None
    try:
        model = Model(name=name, api_base=given.api_base)
        provider.complete_alone(model, requests.request_for(GREETING, None, 16))
    except (CallFailed, ModelDown):
        return None
    return name


def _keyed(name: str) -> str | None:
    bare, known = name.removeprefix("models/"), litellm().model_cost
    for each in (f"gemini/{bare}", bare):  # litellm takes a bare Gemini name for Vertex AI's
        if (maker := known.get(each, {}).get("litellm_provider")) in KEYED:
            whole = f"{maker}/{each.removeprefix(f'{maker}/')}"
            return whole if litellm().validate_environment(whole)["keys_in_environment"] else None
    return None
