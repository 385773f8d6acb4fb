"""Becomes the package `rsi_pipeline`: the full install if there is one, or else the light one.

Python prefers a package to this module only within one folder. An editable install comes later
on the path, so it is looked for here.
"""

import os
import sys
from importlib.util import spec_from_file_location
from typing import TYPE_CHECKING


def _become_package() -> None:
    folders = [os.path.join(entry, "rsi_pipeline") for entry in sys.path if isinstance(entry, str)]
    folders.append(os.path.join(os.path.dirname(__file__), "_rsi_pipeline_sdk"))
    files = (os.path.abspath(os.path.join(folder, "__init__.py")) for folder in folders)
    spec = spec_from_file_location(__name__, next(filter(os.path.isfile, files)))
    # Changed in place, so that other threads still wait for this import to finish.
    vars(__spec__).update(vars(spec))
    globals().update(
        __path__=spec.submodule_search_locations,
        __file__=spec.origin,
        __loader__=spec.loader,
        __package__=__name__,
    )
    spec.loader.exec_module(sys.modules[__name__])


if TYPE_CHECKING:
    from _rsi_pipeline_sdk import *  # noqa: F403
elif __name__ == "__main__":  # python -m rsi_pipeline
    import rsi_pipeline.__main__  # noqa: F401
else:
    _become_package()
