"""A provider's key goes to that provider only."""

from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from rsi_pipeline.errors import ModelDown

AZURE = ["*.openai.azure.com", "*.cognitiveservices.azure.com", "*.ai.azure.com"]
HOSTS = {
    "openai": ["api.openai.com", "*.api.openai.com"],
    "anthropic": ["api.anthropic.com"],
    "azure": AZURE,
    "azure_ai": AZURE,
    "gemini": ["generativelanguage.googleapis.com"],
    "vertex_ai": ["*aiplatform.googleapis.com"],
    "bedrock": ["bedrock-runtime.*.amazonaws.com"],
    "openrouter": ["openrouter.ai"],
    "mistral": ["api.mistral.ai"],
    "groq": ["api.groq.com"],
    "deepseek": ["api.deepseek.com"],
    "xai": ["api.x.ai"],
}
# litellm signs these providers' calls with the machine's credentials, whatever key it is given.
SIGNED = ("vertex_ai", "sagemaker")


def key_for(name: str, api_base: str) -> str | None:
    """For a model with no `api_key_env`. None lets litellm read the provider's usual variable."""
    provider, address = name.partition("/")[0], urlsplit(api_base)
    hosts = HOSTS.get(provider, []) if address.scheme == "https" else []
    if any(fnmatchcase(address.hostname or "", host) for host in hosts):
        return None
    if provider.startswith(SIGNED):
        raise ModelDown(
            f"{name} would send your cloud's credentials to {address.hostname}. Remove api_base, "
            "or set api_key_env to say that this is meant."
        )
    return "none"  # a client wants a key even where the server does not
