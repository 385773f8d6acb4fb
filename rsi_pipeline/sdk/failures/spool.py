"""Parcels on disk, from the moment of a failure until the store has them."""

import logging
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from rsi_pipeline.config.settings import explain
from rsi_pipeline.core.failures import Parcel


class Spool:
    def __init__(self, home: Path, agent: str) -> None:
        self.folder = home / "failures" / agent

    def keep(self, name: str, parcel: Parcel) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{name}.part"
        draft.write_text(parcel.model_dump_json(), "utf-8")
        draft.replace(draft.with_suffix(".json"))  # so that no reader sees half of it

    def drain(self, deliver: Callable[[Parcel], None], most: int | None = None) -> int:
        """Gives the number of failures delivered. Several processes may do this at once."""
        delivered = 0
        for path in list(islice(self.folder.glob("*.json"), most)):
            try:
                parcel = Parcel.model_validate_json(path.read_bytes())
            except FileNotFoundError:
                continue
            except ValidationError as error:
                moved = path.replace(path.with_suffix(".bad"))
                logging.getLogger("rsi_pipeline").warning(
                    "Set aside as %s: %s", moved, explain(error)
                )
                continue
            deliver(parcel)
            path.unlink(missing_ok=True)
            delivered += len(parcel.failures)
        return delivered
