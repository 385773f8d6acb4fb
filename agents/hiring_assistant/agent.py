"""A supervisor routes the request. Intake always runs; sourcing or evaluation may follow."""

import json
from typing import Any
from urllib.request import Request, urlopen

import rsi_pipeline

TEXT = {"type": "string"}


def _object(**properties: Any) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


def _list(item: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": item, "maxItems": most}


FINDING = _object(qualification=TEXT, citation=TEXT, met={"type": "boolean"})
SCHEMAS = {
    "supervisor": _object(task={"type": "string", "enum": ["define", "search", "assess"]}),
    "intake": _object(qualifications=_list(TEXT, 7)),
    "sourcing": _object(searches=_list(TEXT, 4)),
    "evaluation": _object(findings=_list(FINDING, 7)),
}


def run(input: dict[str, Any], prompts: dict[str, str], api_base: str) -> dict[str, Any]:
    def ask(component: str, **given: Any) -> dict[str, Any]:
        with rsi_pipeline.part(component, given) as part:
            part.output = _complete(api_base, prompts[component], given, SCHEMAS[component])
        return part.output

    answer = ask("supervisor", request=input["request"])
    answer |= ask("intake", request=input["request"], remembered=input["remembered"])
    if answer["task"] == "search":
        answer |= ask("sourcing", qualifications=answer["qualifications"])
    elif answer["task"] == "assess" and input.get("profile"):
        answer |= ask(
            "evaluation", qualifications=answer["qualifications"], profile=input["profile"]
        )
    return answer


def _complete(api_base: str, prompt: str, given: Any, schema: dict[str, Any]) -> dict[str, Any]:
    body = {
        "model": "agent",
        "temperature": 0,
        "messages": [
            {"role": "system", "content": prompt},
            {"role": "user", "content": json.dumps(given)},
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        },
    }
    headers = {"Content-Type": "application/json"}
    with urlopen(
        Request(f"{api_base}/chat/completions", json.dumps(body).encode(), headers)
    ) as reply:
        return json.loads(json.load(reply)["choices"][0]["message"]["content"])
