"""Builds the light install from the low layers of `rsi_pipeline`.

The wheel shares no file with the full install, so that either can be removed without the other.
Its package is in a private folder, and `entry.py`, installed as `rsi_pipeline.py`, loads that.

phonenumberslite is copied into that folder. As a dependency, it would overwrite the files of a
host that uses `phonenumbers`, since both install a package of that name.
"""

from importlib import metadata
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED = ("__init__.py", "sdk/**/*.py", "config/**/*.py", "core/**/*.py", "_util/**/*.py")


class LightInstall(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, files = Path(self.root), build_data["force_include"]
        is_from_sdist = (root / "PKG-INFO").exists()
        package = (root if is_from_sdist else root.parent) / "rsi_pipeline"
        if not (package / "sdk").is_dir():
            raise FileNotFoundError(f"{package} is missing. Build from a whole clone, or an sdist.")
        folder = "rsi_pipeline" if self.target_name == "sdist" else "_rsi_pipeline_sdk"
        for pattern in SHIPPED:
            for file in package.glob(pattern):
                files[str(file)] = f"{folder}/{file.relative_to(package)}"
        if self.target_name == "wheel":
            files[str(root / "entry.py")] = "rsi_pipeline.py"
            for file in metadata.files("phonenumberslite") or ():
                if file.suffix == ".py" or file.name == "LICENSE":
                    files[str(file.locate())] = "/".join([folder, "_phonenumbers", *file.parts[1:]])
