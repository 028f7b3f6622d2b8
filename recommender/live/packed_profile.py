"""Picking records out of one stored profile, without numbering its ids."""

import numpy as np

from matinee.recommender.live.codec import LINK, Unpacked, bundle, type_code


class PackedProfile:
    """Masks have an entry for each record. It raises `CorruptRecords` for damaged bytes."""

    def __init__(self, packed: bytes) -> None:
        self.packed, self._unpacked = packed, Unpacked(bundle([(b"", packed)]))
        self.headers = self._unpacked.headers

    def of_type(self, *names: str) -> np.ndarray:
        return (self.headers["code"][:, None] == list(map(type_code, names))).any(axis=1)

    def older_than(self, time: int) -> np.ndarray:
        """A link has no time of its own: it lasts as long as its merge."""
        return (self.headers["time"] < time) & (self.headers["code"] != type_code(LINK))

    def ids(self, mask: np.ndarray) -> list[bytes]:
        return [self._unpacked.ids[row].encode() for row in np.flatnonzero(mask).tolist()]

    def only(self, mask: np.ndarray) -> bytes:
        if mask.all():
            return self.packed
        sizes = self._unpacked.ends - self._unpacked.starts
        return np.frombuffer(self.packed, np.uint8)[mask.repeat(sizes)].tobytes()

    def since(self, time: int) -> bytes:
        return self.only(~self.older_than(time))
