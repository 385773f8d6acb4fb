"""The syntax of prompt templates: placeholders, and the logic of Jinja, Handlebars and the like."""

import re

# Letters of any script. Python's \w leaves out the marks that Indic and Thai words need.
NAME = r"[^\W\d][\w\u0300-\u036f\u0900-\u0eff .-]*"
# `{name}`, `{my key}` and `{{ name }}`, but not the braces of JSON such as `{"a": 1}`.
PLACEHOLDER = re.compile(rf"\{{\{{\s*({NAME}?)\s*\}}\}}|\{{({NAME})\}}")
JINJA_LOGIC = re.compile(r"(?s)\{%.*?%\}|\{#.*?#\}")
# Handlebars and Mustache; Go; ERB and EJS; FreeMarker; Velocity and Mako.
OTHER_LOGIC = re.compile(
    r"(?s)\{\{~?[#/^>!&{].*?\}\}|\{\{-?\s*(?:(?:if|range|with|define|block) .*?|end\s*-?)\}\}"
    r"|<%.*?%>|</?#\w.*?>|(?m:^[ \t]*(?:#(?:if|foreach) ?\(|#end$|% ?(?:if|for|endif|endfor)\b))"
)
EXPRESSION = re.compile(r"(?s)\{\{.*?\}\}")
SYNTAX = re.compile(
    "(?s)"
    + "|".join(p.pattern.removeprefix("(?s)") for p in (JINJA_LOGIC, OTHER_LOGIC, EXPRESSION))
    + rf"|\$?\{{{NAME}\}}"
    + r"|\{[\w.\[\]]*(?:![rsa])?(?::[^{}\s\"]*)?\}"
    + r"|%\(\w+\)[\d.]*[a-z]|(?<![\w%])%[sd]\b|\$[A-Za-z_]\w*"
)
CUE = re.compile(r"[:\uff1a]\s*\Z")
FRONT_MATTER = re.compile(r"(?s)\A\ufeff?---\r?\n.*?\n---(?=\r?\n)")


def is_format_string(prompt: str) -> bool:
    """Whether `str.format` can fill it, which takes every other brace to be doubled."""
    pieces = re.findall(rf"\{{\{{|\}}\}}|(\{{{NAME}\}})|([{{}}])", prompt)
    return any(field for field, _ in pieces) and not any(stray for _, stray in pieces)


def logic_in(prompt: str) -> tuple[int, int] | None:
    """The span from the first logic tag to the last. The text outside it is always sent."""
    if is_format_string(prompt):
        return None
    spans = [tag.span() for logic in (JINJA_LOGIC, OTHER_LOGIC) for tag in logic.finditer(prompt)]
    return (min(spans)[0], max(end for _, end in spans)) if spans else None


def fixed_parts(prompt: str) -> list[str]:
    """The text between its placeholders and tags."""
    return re.split(rf"\{{%.*?%\}}|\{{\{{.*?\}}\}}|\$?\{{{NAME}\}}", prompt)


def syntax_in(prompt: str) -> list[str]:
    """Its placeholders, expressions and tags, in order."""
    return [found[0] for found in SYNTAX.finditer(prompt)]


def without_syntax(text: str) -> str:
    return SYNTAX.sub("", text)


def end_of_instructions(prompt: str, newline: str) -> int:
    """Where a new rule goes: before the input, and before a closing cue such as `Answer:`."""
    end = _before_the_input(prompt, newline * 2)
    if not end and CUE.search(prompt):
        end = _before_the_input(prompt, newline)
    return end or len(prompt)


def _before_the_input(prompt: str, gap: str) -> int | None:
    """The last gap before the input, outside any logic.

    The first paragraph is skipped, since a placeholder there may be a company or a date.
    """
    start = prompt.find(gap)
    found = [m.start() for p in (PLACEHOLDER, EXPRESSION, CUE) if (m := p.search(prompt, start))]
    end = prompt.rfind(gap, 0, min(found)) if found else -1
    if (logic := logic_in(prompt)) and logic[0] < end < logic[1]:
        end = prompt.rfind(gap, 0, logic[0])
    front = FRONT_MATTER.match(prompt)
    return end if end > 0 and end >= (front.end() if front else 0) else None


def syntax_change(before: str, after: str) -> str | None:
    """How an edit would alter what the template does, beyond its text."""

    def logic(prompt: str) -> list[str]:
        """With the placeholders inside it, so that none moves into or out of a branch."""
        if not (span := logic_in(prompt)):
            return []
        # The tags of Velocity and Mako take the rest of their line.
        rows = re.findall(r"(?m)^[ \t]*(?:#[a-z]|% ?[a-z]).*", prompt)
        return syntax_in(prompt[slice(*span)]) + rows

    openers = ("{{", "{%", "{#", "<%", "${")
    if logic(before) != logic(after) or any(after.count(x) != before.count(x) for x in openers):
        return "it changes the template's logic"
    if is_format_string(before) and not is_format_string(after):
        return "it adds a brace, which a template that is filled by format cannot take"
    if syntax_in(before) != syntax_in(after):
        return "it changes or moves a placeholder"
    return None
