"""The key that signs the pages' cookies and forms."""

import hmac
import os
import secrets
from functools import partial

from rsi_pipeline._util.locks import exclusively
from rsi_pipeline.config.home import rsi_home


def signing_key(token: str) -> bytes:
    """It outlasts a restart, so that open forms still work. A new token signs everyone out."""
    path = rsi_home() / "pages.key"
    with exclusively(rsi_home() / "locks/pages-key", "the pages' key"):
        if not (path.exists() and path.stat().st_size):
            with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
                file.write(secrets.token_bytes())
        return hmac.digest(path.read_bytes(), token.encode(), "sha256")
