"""Generates the members and the output schema."""

import json
import random
import re
import runpy
from pathlib import Path
from typing import Any

import yaml

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT, "maxItems": 4}


def _one_of(*values: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


VALUES = {
    "goal_summary": TEXT,
    "preferred_titles": TEXTS,
    "domain_of_expertise": TEXT,
    "work_type": _one_of("remote", "hybrid", "onsite", "unknown"),
    "seniority": _one_of("junior", "mid", "senior", "lead"),
    "location": TEXT,
    "employment_type": _one_of("full-time", "part-time", "contract", "unknown"),
    "industries": TEXTS,
    "skills": TEXTS,
    "company_size": _one_of("startup", "midsize", "enterprise", "unknown"),
    "minimum_salary": TEXT,
    "relocation": _one_of("yes", "no", "unknown"),
}
MEMBERS = 200


def prepare(folder: Path, seed: int, data: Path | None) -> dict[str, Any]:
    if data:
        raise ValueError("user_understanding generates its members, and takes no --data")
    inputs = generate(folder, seed, list(VALUES), MEMBERS)
    settings = {"inputs": inputs, "runner": {"output_schema": "output.json"}}
    return settings | {"budget": {"calls": 30_000}}


def generate(folder: Path, seed: int, fields: list[str], members: int) -> list[dict[str, Any]]:
    if len(fields) < len(VALUES):
        _keep_only(fields, folder)
    schema = _object({field: _answer(VALUES[field]) for field in fields})
    (folder / "output.json").write_text(json.dumps(schema, indent=2) + "\n")

    member = runpy.run_path(str(Path(__file__).with_name("members.py")))["member"]
    rng, inputs = random.Random(seed), []
    for number in range(members):
        seen, truth = member(rng, fields)
        inputs.append({"id": f"member-{seed}-{number}", "input": seen, "reference": truth})
    return inputs


def _answer(value: dict[str, Any]) -> dict[str, Any]:
    confidence, citations = _one_of("low", "medium", "high"), TEXTS | {"maxItems": 2}
    return _object(
        {"value": value, "confidence": confidence, "citations": citations, "explanation": TEXT}
    )


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _keep_only(fields: list[str], folder: Path) -> None:
    prompt, rubric = folder / "prompt.md", folder / "rubric.yaml"
    others = "|".join(field for field in VALUES if field not in fields)
    prompt.write_text(re.sub(rf"(?m)^- ({others}):.*\n", "", prompt.read_text()))
    dimensions = [
        d for d in yaml.safe_load(rubric.read_text())["dimensions"] if d["name"] in fields
    ]
    rubric.write_text(yaml.safe_dump({"dimensions": dimensions}, sort_keys=False, width=100))
