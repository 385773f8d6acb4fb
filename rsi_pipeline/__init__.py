"""An agent that fixes its own mistakes. The public API is what this module exports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Relative, so that editors also find them in the light install, whose folder has another name.
from .sdk.failures.watch import watch, watch_page
from .sdk.imports import IS_FULL_INSTALL
from .sdk.recorder import part, record
from .sdk.tools import replay, tool

__all__ = ["part", "record", "replay", "tool", "watch", "watch_page"]
_FULL_ONLY = {"Verdict": ".core.records", "compare": ".loop.validate.gate"}
if IS_FULL_INSTALL:
    __all__ += ["Verdict", "compare"]

if TYPE_CHECKING:
    from .core.records import Verdict
    from .loop.validate.gate import compare
else:

    def __getattr__(name: str) -> Any:
        if name not in _FULL_ONLY:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        if not IS_FULL_INSTALL:
            raise ImportError(
                f"rsi_pipeline.{name} needs the full install, `rsi-pipeline`. "
                "This is the light one, `rsi-pipeline-sdk`."
            )
        return getattr(import_module(_FULL_ONLY[name], __name__), name)
