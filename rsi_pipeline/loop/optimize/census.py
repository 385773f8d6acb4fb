"""Counts who wrote what, in bounded memory. An error can only make a text seem rarer."""

from collections.abc import Collection, Iterable

import numpy as np

PROBES = 4
MOST_COUNTED = 200_000


class Seen:
    """A Bloom filter: it has every key that was added, and may seem to have a few others."""

    def __init__(self, megabytes: int) -> None:
        self._bytes = np.zeros(megabytes * 2**20, np.uint8)

    def add(self, keys: Iterable[object]) -> None:
        places, masks = self._probes(keys)
        np.bitwise_or.at(self._bytes, places, masks)

    def __contains__(self, key: object) -> bool:
        places, masks = self._probes([key])
        return bool((self._bytes[places] & masks).all())

    def _probes(self, keys: Iterable[object]) -> tuple[np.ndarray, np.ndarray]:
        hashes = np.fromiter(map(hash, keys), np.int64)[:, None]
        bits = (hashes + (hashes >> 32 | 1) * np.arange(PROBES)).ravel() % (self._bytes.size * 8)
        return bits >> 3, (1 << (bits & 7)).astype(np.uint8)


class Census:
    """Counts the subjects who wrote each key, up to `enough`."""

    def __init__(self, enough: int) -> None:
        self._enough, self._seen = enough, Seen(megabytes=16)
        self._few: dict[str, tuple[str, ...]] = {}
        self._many: set[str] = set()

    def add(self, subject: str, keys: set[str]) -> None:
        self._seen.add(keys := self.unsettled(keys))
        for key in keys:
            if subject not in (writers := self._few.get(key, ())):
                self._few[key] = (*writers, subject)
                if len(writers) + 1 >= self._enough and len(self._many) < MOST_COUNTED:
                    self._many.add(key)
                    del self._few[key]
            if len(self._few) > MOST_COUNTED:
                self._forget()

    def unsettled(self, keys: set[str]) -> set[str]:
        return keys - self._many

    def __contains__(self, key: str) -> bool:
        return key in self._seen

    def count(self, key: str) -> int:
        return self._enough if key in self._many else len(self.writers(key)) or int(key in self)

    def writers(self, key: str) -> Collection[str]:
        """Empty for a key that enough subjects wrote, and for one whose count was forgotten."""
        return self._few.get(key, ())

    def _forget(self) -> None:
        shared = {key: writers for key, writers in self._few.items() if writers[1:]}
        self._few = shared if len(shared) < MOST_COUNTED // 2 else {}
