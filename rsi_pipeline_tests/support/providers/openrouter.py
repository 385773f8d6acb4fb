"""OpenRouter, in front of a Claude model. Pages are under https://openrouter.ai/docs/."""

from rsi_pipeline_tests.support.providers.anthropic import unsupported
from rsi_pipeline_tests.support.providers.base import FILTERED, KEY, REFUSED, Read, Rejected, tokens
from rsi_pipeline_tests.support.providers.openai import OpenAI


def rejected(status, message, **metadata):
    """api/reference/errors-and-debugging, as are all the statuses below."""
    return Rejected(status, {"error": {"code": status, "message": message, "metadata": metadata}})


class OpenRouter(OpenAI):
    title, served = "OpenRouter", "anthropic/claude-sonnet-5.5"
    name = f"openrouter/{served}"
    context, least_cached = 1_000_000, 512
    route = "/api/v1/chat/completions"

    @property
    def environment(self):
        return {"OPENROUTER_API_KEY": KEY, "OPENROUTER_API_BASE": f"{self.url}/api/v1"}

    def out_of_money(self):
        raise rejected(402, "Insufficient credits.", limit_source="openrouter_credits")

    def over_quota(self, wait):
        raise rejected(429, "Rate limit exceeded.")

    def serve(self, path, headers, body):
        status, reply = super().serve(path, headers, body)
        usage = reply["usage"]
        cached, stored = usage["prompt_tokens_details"].values()
        read = Read(usage["prompt_tokens"] - stored - cached, stored, cached)
        # guides/guides/usage-accounting
        usage["cost"] = sum(self.price_of(read, usage["completion_tokens"]))
        return status, reply

    def check_parameters(self, body):
        """api/reference/parameters: those that the model lacks are ignored."""

    def check_schema(self, form):
        if fault := unsupported(form.get("schema", {})):
            raise rejected(400, "Provider returned error", raw=fault, provider_name="Anthropic")

    def check_text(self, text, limit):
        if tokens(text) + (limit or 0) > self.context:
            raise rejected(400, f"This endpoint's maximum context length is {self.context} tokens.")
        if FILTERED in text:
            said = "This model requires moderation. Your input was flagged."
            raise rejected(403, said, reasons=["violence"], flagged_input=text[:100])

    def samples(self, body):
        return 1

    def read(self, body, form):
        """guides/best-practices/prompt-caching."""
        return super().read(body, form, "cache_control")

    def choice(self, said, text):
        """api/reference/overview: the reasons for an ending are normalised."""
        found = super().choice(said, "")
        refusal = {"finish_reason": "content_filter", "native_finish_reason": "refusal"}
        return found | refusal if REFUSED in text else found
