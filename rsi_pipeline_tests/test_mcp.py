import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

from rsi_pipeline.core.prompts import with_rule
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import HELDOUT, PROMPT

SKILLS = [
    "list_issues",
    "read_evidence",
    "read_prompts",
    "grade",
    "try_prompt",
    "start_round",
    "read_verdict",
    "start_test",
    "read_test",
]


def test_the_skills_compose_and_none_shows_a_heldout_trace_or_merges(shop):
    shop.traffic()
    shop.use_git()
    shop.observe()
    said = []

    async def use():
        arguments = ["-m", "rsi_pipeline", "mcp", str(shop.folder)]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with Client(server) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                said.append(result.content[0].text)
                return said[-1] if result.is_error else result.structured_content

            assert [tool.name for tool in (await client.list_tools()).tools] == SKILLS
            top = (await call("list_issues"))["issues"][0]
            examples = (await call("read_evidence", issue_id=top["id"], most=100))["examples"]
            assert len(examples) == top["subjects"]
            graded = await call(
                "grade", trace_id=examples[0]["trace_id"], output={"queue": "billing"}
            )
            assert [score["level"] for score in graded["scores"]] == [3]
            assert "No train or dev trace" in await call("grade", trace_id=f"t{HELDOUT[0]}")
            said.pop()

            assert (await call("read_prompts"))["prompts"] == {"": PROMPT}
            tried = await call("try_prompt", prompt=with_rule(PROMPT, RULES["refund"]))
            assert tried["change"]["queue"]["mean"] > 0
            assert "placeholders" in await call("try_prompt", prompt="Guess.")

            await call("start_test", prompt=with_rule(PROMPT, RULES["refund"]))
            while (tested := await call("read_test"))["state"] == "running":
                await asyncio.sleep(0.5)
            assert tested["verdict"]["status"] == "accepted"

            await call("start_round")
            while (ending := await call("read_verdict"))["state"] == "running":
                await asyncio.sleep(0.5)
            assert (ending["verdict"]["status"], ending["proposal"]["state"]) == (
                "accepted",
                "open",
            )

    asyncio.run(asyncio.wait_for(use(), 400))
    marks = [mark for n in HELDOUT for mark in (f"c{n:05}x", f'"t{n}"', f'customer-{n}"')]
    assert [mark for mark in marks if mark in "".join(said)] == []
    assert (shop.folder / "prompt.md").read_text() == PROMPT
