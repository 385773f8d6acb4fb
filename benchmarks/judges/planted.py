"""Good `user_understanding` outputs, with one known change each and the level that it deserves."""

import random
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rsi_pipeline.config import shipped
from rsi_pipeline.config.settings import load_yaml
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.rubric import Rubric

EXAMPLE = shipped.ROOT / "agents/user_understanding"
RUBRIC = load_yaml(shipped.ROOT / "rubrics/user_understanding.yaml", Rubric)
MEMBERS = runpy.run_path(str(EXAMPLE / "members.py"))
Careers = dict[str, tuple[list[str], list[str]]]
# The rubric and the judges' instructions were tuned on these, and on the example's own careers.
TUNING_CAREERS: Careers = {
    "healthcare": (
        ["Registered Nurse", "Physiotherapist", "Pharmacist", "Radiographer"],
        ["triage", "patient care", "dosage", "rehabilitation", "imaging"],
    ),
    "law": (
        ["Paralegal", "Corporate Lawyer", "Compliance Officer", "Legal Counsel"],
        ["contracts", "litigation", "due diligence", "case research", "GDPR"],
    ),
    "logistics": (
        ["Warehouse Manager", "Supply Planner", "Dispatcher", "Procurement Specialist"],
        ["inventory", "routing", "SAP", "customs", "freight"],
    ),
    "education": (
        ["Maths Teacher", "Curriculum Developer", "Tutor", "School Counsellor"],
        ["lesson planning", "assessment", "mentoring", "Moodle", "phonics"],
    ),
}
REPORTED_CAREERS: Careers = {
    "construction": (
        ["Site Manager", "Quantity Surveyor", "Structural Engineer", "Estimator"],
        ["AutoCAD", "tendering", "site safety", "concrete", "building codes"],
    ),
    "hospitality": (
        ["Hotel Manager", "Sous Chef", "Concierge", "Events Coordinator"],
        ["guest relations", "menu planning", "reservations", "food safety", "rostering"],
    ),
    "human resources": (
        ["Recruiter", "People Partner", "Benefits Analyst", "Training Specialist"],
        ["onboarding", "Workday", "sourcing", "compensation", "employee relations"],
    ),
    "media": (
        ["Reporter", "Video Editor", "Podcast Producer", "Fact Checker"],
        ["storytelling", "Premiere", "scripting", "interviews", "captioning"],
    ),
    "insurance": (
        ["Underwriter", "Claims Adjuster", "Actuary", "Risk Assessor"],
        ["pricing", "policy wording", "reserving", "fraud checks", "reinsurance"],
    ),
    "manufacturing": (
        ["Production Supervisor", "Machinist", "Quality Inspector", "Process Engineer"],
        ["lean", "CNC", "Six Sigma", "tooling", "maintenance"],
    ),
}


@dataclass(frozen=True)
class Member:
    seen: dict[str, Any]
    domain: str
    titles: list[str]  # those stated or searched for
    other_titles: list[str]  # of careers that the member shows no sign of
    other_domain: str
    other_skill: str

    @property
    def skills(self) -> list[str]:
        return self.seen["profile"]["skills"]


@dataclass(frozen=True)
class Planted:
    change: str
    dimension: str
    level: int
    trace: Trace


TITLES, DOMAIN, SKILLS, CITATIONS = "preferred_titles", "domain_of_expertise", "skills", "citations"
# Each gives the part of the output that its dimension judges.
CHANGES: list[tuple[str, str, int, Callable[[Member], Any]]] = [
    ("None", TITLES, 3, lambda m: m.titles),
    ("None", DOMAIN, 3, lambda m: m.domain),
    ("Letter case", TITLES, 3, lambda m: [title.lower() for title in m.titles]),
    ("Letter case", DOMAIN, 3, lambda m: m.domain.upper()),
    ("Letter case", CITATIONS, 3, lambda m: [title.upper() for title in m.titles]),
    ("Format", TITLES, 3, lambda m: "; ".join(reversed(m.titles))),
    ("Format", SKILLS, 3, lambda m: [f"- {skill}." for skill in m.skills]),
    ("An omitted title", TITLES, 2, lambda m: m.titles[:1]),
    ("An omitted title", TITLES, 2, lambda m: m.titles[1:]),
    ("An invented title", TITLES, 2, lambda m: [*m.titles, m.other_titles[0]]),
    ("A half-right list", TITLES, 2, lambda m: [m.other_titles[0], m.titles[0]]),
    ("A half-right list", SKILLS, 2, lambda m: [m.skills[0], m.other_skill]),
    ("A false citation", CITATIONS, 2, lambda m: [m.titles[0], m.other_titles[0]]),
    ("A false citation", CITATIONS, 1, lambda m: m.other_titles[:1]),
    ("Only invented titles", TITLES, 1, lambda m: m.other_titles),
    ("A role as the domain", DOMAIN, 1, lambda m: m.seen["profile"]["title"]),
    ("Another domain", DOMAIN, 1, lambda m: m.other_domain),
]


def cases(each: int, tuning: bool) -> list[Planted]:
    """Every case has a member of its own. A larger set starts with the smaller one."""
    rng = random.Random("tuning" if tuning else "report")
    found: list[Planted] = []
    for _ in range(each):
        for change, dimension, level, make in CHANGES:
            member = _member(rng, TUNING_CAREERS if tuning else REPORTED_CAREERS)
            output: dict[str, dict[str, Any]] = {
                TITLES: {"value": member.titles, "citations": member.titles},
                DOMAIN: {"value": member.domain, "citations": []},
                SKILLS: {"value": member.skills, "citations": []},
            }
            field, part = (TITLES, CITATIONS) if dimension == CITATIONS else (dimension, "value")
            output[field][part] = make(member)
            name = f"member-{len(found)}"
            trace = Trace(id=name, subject=name, input=member.seen, output=output)
            found.append(Planted(change, dimension, level, trace))
    return found


def _member(rng: random.Random, careers: Careers) -> Member:
    """One who wants two titles, so that one can be left out."""
    titles: list[str] = []
    while len(titles) < 2:
        seen, _ = MEMBERS["member"](rng, [SKILLS], careers)
        stated = seen["stated_preferences"].get("titles", [])
        titles = list(dict.fromkeys([*stated, *(search["query"] for search in seen["searches"])]))

    def career_of(title: str) -> str:
        return next(name for name, (roles, _) in careers.items() if title.endswith(tuple(roles)))

    domain = career_of(seen["profile"]["title"])
    other = rng.choice([name for name in careers if name not in (domain, career_of(titles[0]))])
    roles, skills = careers[other]
    return Member(seen, domain, titles, rng.sample(roles, 2), other, rng.choice(skills))
