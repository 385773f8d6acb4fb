"""Made-up members of a job site. Each has true preferences, and shows them only in part."""

import random
from typing import Any

CAREERS = {
    "software": (
        ["Backend Engineer", "Frontend Engineer", "Site Reliability Engineer", "QA Engineer"],
        ["Python", "TypeScript", "Kubernetes", "Go", "testing"],
    ),
    "data": (
        ["Data Analyst", "Data Scientist", "Data Engineer", "BI Developer"],
        ["SQL", "statistics", "Spark", "Tableau", "forecasting"],
    ),
    "design": (
        ["Product Designer", "UX Researcher", "Graphic Designer", "Content Designer"],
        ["Figma", "prototyping", "interviewing", "typography", "accessibility"],
    ),
    "finance": (
        ["Accountant", "Financial Analyst", "Auditor", "Tax Adviser"],
        ["Excel", "IFRS", "budgeting", "reconciliation", "valuation"],
    ),
    "marketing": (
        ["Copywriter", "SEO Specialist", "Brand Manager", "Growth Marketer"],
        ["SEO", "copywriting", "campaigns", "analytics", "email marketing"],
    ),
    "sales": (
        ["Account Executive", "Sales Engineer", "Account Manager", "Partnerships Manager"],
        ["negotiation", "Salesforce", "prospecting", "demos", "renewals"],
    ),
}
CITIES = ["Austin", "Boston", "Chicago", "Denver", "Seattle", "Toronto", "Atlanta", "Portland"]
INDUSTRIES = ["healthcare", "banking", "retail", "gaming", "education", "energy"]
LEVELS = ["junior", "mid", "senior", "lead"]
YEARS = {"junior": (0, 2), "mid": (3, 5), "senior": (6, 10), "lead": (11, 16)}
CHOICES = {
    "work_type": ["remote", "hybrid", "onsite"],
    "employment_type": ["full-time", "full-time", "part-time", "contract"],
    "company_size": ["startup", "midsize", "enterprise"],
}


def member(
    rng: random.Random, fields: list[str], careers: dict[str, Any] = CAREERS
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the agent sees, and the answers that follow from it. Only `fields` leave signals."""
    domain = rng.choice(list(careers))
    titles, skills = careers[domain]
    current, level, home = rng.choice(titles), rng.choice(LEVELS), rng.choice(CITIES)
    profile = {"title": _at(level, current), "years": rng.randint(*YEARS[level])}
    if "skills" in fields:
        profile |= {"industry": rng.choice(INDUSTRIES), "skills": rng.sample(skills, 3)}

    changes_career = rng.random() < 0.3
    wanted = rng.sample(rng.choice(list(careers.values()))[0] if changes_career else titles, 2)
    if rng.random() < 0.35 and not changes_career:
        level = LEVELS[min(LEVELS.index(level) + 1, len(LEVELS) - 1)]
    stated: dict[str, Any] = {"titles": [_at(level, wanted[0])]} if rng.random() < 0.6 else {}
    queries = [_at(level, title) for title in rng.choice([wanted[:1], wanted, wanted[::-1]])]
    filters: list[str] = []
    truth: dict[str, Any] = {"seniority": level, "location": home, "relocation": "unknown"}

    def signal(field: str, value: Any, search_filter: str) -> bool:
        """A preference is stated, shows in the searches alone, or leaves no sign."""
        draw = rng.random()
        if field not in fields or draw >= 0.7:
            return False
        if draw < 0.3:
            stated[field] = value
        else:
            filters.append(search_filter)
        return True

    for field, options in CHOICES.items():
        value = rng.choice(options)
        truth[field] = value if signal(field, value, value) else "unknown"
    city = rng.choice([home, rng.choice(CITIES), rng.choice(CITIES)])
    if truth["work_type"] != "remote" and signal("location", city, city):
        truth |= {"location": city, "relocation": "no" if city == home else "yes"}
    industry = rng.choice(INDUSTRIES)
    truth["industries"] = [industry if signal("industries", [industry], industry) else "unknown"]
    pay = 50 + 30 * LEVELS.index(level) + 5 * rng.randint(0, 5)
    shown = signal("minimum_salary", pay * 1000, f"{pay}k+")
    truth["minimum_salary"] = str(pay * 1000) if shown else "unknown"

    searches = [{"query": query, "filters": filters} for query in queries]
    seen = {"profile": profile, "stated_preferences": stated, "searches": searches}
    return seen | {"location": home}, {key: truth[key] for key in fields if key in truth}


def _at(level: str, title: str) -> str:
    return title if level == "mid" else f"{level.capitalize()} {title}"
