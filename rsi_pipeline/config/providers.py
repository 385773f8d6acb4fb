"""What a model's name and address say of its provider. These decide where a key may go."""

from fnmatch import fnmatchcase
from urllib.parse import urlsplit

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
# These prefixes name a kind of server. Others, such as openai/, may be part of a model's name.
SERVERS = ("azure", "bedrock", "ollama", "hosted_vllm", "litellm_proxy", "lm_studio", *SIGNED)
TIMEOUT_SECONDS, LOCAL_TIMEOUT_SECONDS = 600, 3600


def is_own_host(name: str, api_base: str) -> bool:
    provider, address = name.partition("/")[0], urlsplit(api_base)
    hosts = HOSTS.get(provider, []) if address.scheme == "https" else []
    return any(fnmatchcase(address.hostname or "", host) for host in hosts)
