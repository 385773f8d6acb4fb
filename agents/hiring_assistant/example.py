"""Generates recruiters' requests, with roles and candidates. There are no reference answers."""

import random
from pathlib import Path
from typing import Any

SKILLS = {
    "data engineer": ["Python", "Spark", "Airflow", "Kafka", "SQL"],
    "frontend developer": ["React", "TypeScript", "CSS", "GraphQL", "Figma"],
    "accountant": ["IFRS", "Excel", "payroll", "SAP", "auditing"],
    "nurse": ["triage", "wound care", "dialysis", "paediatrics", "phlebotomy"],
    "account executive": ["Salesforce", "cold calling", "forecasting", "negotiation", "HubSpot"],
    "site engineer": ["AutoCAD", "surveying", "Revit", "concrete", "scheduling"],
}
PREFERENCES = {
    "fluent German": "Speaks fluent German.",
    "startup experience": "Spent three years at a startup.",
    "mentoring": "Enjoys mentoring new colleagues.",
    "willing to travel": "Is willing to travel.",
    "driving licence": "Holds a driving licence.",
    "remote experience": "Has worked remotely for years.",
}
REQUESTS = {
    "define": [
        "Write up what we need in our next {role}: {skills}.",
        "What should the {role} job ad require? It needs {skills}.",
    ],
    "search": [
        "Find me a good {role} who knows {skills}.",
        "I need a shortlist for our next {role} with {skills}.",
    ],
    "assess": [
        "Does this candidate fit our {role} opening? We need {skills}.",
        "Check the attached profile for the {role} job, which needs {skills}.",
    ],
}
USES = ["Used {} daily in the last job.", "Led a project on {}.", "Has four years of {}."]
SETTINGS = {
    "judge": {"votes": 1},
    "search": {"issues": 2, "wordings": 3, "train_rows": 6, "dev_rows": 16},
    "budget": {"traces_per_week": 24},
}
RECRUITERS = 240


def prepare(folder: Path, seed: int, data: Path | None) -> dict[str, Any]:
    if data:
        raise ValueError("hiring_assistant generates its requests, and takes no --data")
    rng = random.Random(seed)
    inputs = [{"id": f"recruiter-{seed}-{n}", "input": request(rng)} for n in range(RECRUITERS)]
    return {"inputs": inputs} | SETTINGS


def request(rng: random.Random) -> dict[str, Any]:
    role, (task,) = rng.choice(list(SKILLS)), rng.choices(list(REQUESTS), [1, 2, 2])
    skills, remembered = (
        rng.sample(SKILLS[role], 2),
        rng.sample(list(PREFERENCES), rng.randint(1, 2)),
    )
    text = rng.choice(REQUESTS[task]).format(role=role, skills=" and ".join(skills))
    asked = {"request": text, "remembered": remembered}
    if task != "assess":
        return asked
    known = dict.fromkeys([skills[0], *rng.sample(SKILLS[role], 2)])
    lines = [rng.choice(USES).format(skill) for skill in known]
    lines += [PREFERENCES[name] for name in remembered if rng.random() < 0.5]
    rng.shuffle(lines)
    return asked | {"profile": " ".join([f"Works as {role}.", *lines])}
