"""Slow imports wait for their first use, so that `import rsi_pipeline` is quick.

A child that is forked in the middle of an import can never finish it. Each such import therefore
holds a lock that a fork waits for.
"""

import logging  # noqa: F401  (a fork must take our locks before logging's, which imports need)
import os
import threading
from importlib.util import find_spec

IS_FULL_INSTALL = find_spec("rsi_pipeline.loop") is not None


def _fork_lock() -> "threading.RLock":
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


# They are separate so that the agent's thread never waits for a slower import than its own.
QUICK_IMPORT = _fork_lock()  # pydantic-core
SLOW_IMPORT = _fork_lock()  # pydantic, the settings and redaction
STORE_IMPORT = _fork_lock()  # SQLAlchemy
