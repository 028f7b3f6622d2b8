"""What Redis and a service's copy of it hold, in this process alone, and its file."""

import gzip
import struct
import time
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from matinee.api.errors import bad_record
from matinee.atomic_write import replacing
from matinee.memory import available_memory
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.learning import train
from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.codec import bundle, unbundle
from matinee.recommender.live.intake import Record, Refusal, Rules, apply_patches, read_patches
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import NO_ROW
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.schema.events import DEFAULT_SCALE, Scale
from matinee.recommender.schema.items import Item, StampedItem
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel

FORMAT = 1


class LocalSettings(ModelConfig, frozen=True, kw_only=True):
    scale: Scale | None = None


class _FileVersion(msgspec.Struct):
    matinee_model: int


class _ModelFile(_FileVersion):
    """Gzipped MessagePack. Profiles, items and the model are encoded as Redis holds them."""

    settings: LocalSettings
    scale: Scale | None
    profiles: bytes
    # Scores depend on how many ids are known, and on the order in which entries were edited.
    item_ids: list[str]
    edits: list[list[StampedItem]]
    model: bytes | None
    version: int
    updated: int
    offset: int


class MemoryStore:
    """Not thread-safe."""

    engine: Engine

    def __init__(self, settings: LocalSettings) -> None:
        self.settings = settings
        # None until a setting or the first rating fixes it.
        self.scale = settings.scale
        # The model's number, and when records last came, in ms.
        self.version = self.updated = self._offset = 0
        self._profiles: dict[bytes, bytes] = {}
        self._items: dict[str, Any] = {}
        self._rebuild(None, [], [])

    def add(self, events: Iterable[bytes], items: list[bytes], scale: Scale | None) -> None:
        """Add all of these JSON records, or none if one is bad. Ratings are on `scale`."""
        state, now = self.engine.state, max(self.updated, time.time_ns() // 1_000_000)
        patches, refused = read_patches(self._records(items, now))
        ids = [str(patch.item) for _, patch in patches]
        entries = {name: self._items[name] for name in ids if name in self._items}
        self._refuse(refused + apply_patches(entries, patches, now))
        full = np.flatnonzero(state.standing >= self.settings.history_limit).tolist()
        rules = Rules(scale or state.scale, self.settings.event_types)
        packed = rules.pack(
            self._records(events, now), now, {state.users.ids[user].encode() for user in full}
        )
        if packed.outside and packed.outside[0][0] is packed.refused[0][0]:
            record, reason = packed.refused[0]
            packed.refused[0] = record, f"{reason}; Recommender(scale=(LOW, HIGH)) sets another"
        self._refuse(packed.refused)

        self.updated, self._offset = now, self._offset + max(len(items), len(packed.users))
        self.scale = rules.scale if packed.ratings else self.scale
        if self.scale not in (None, state.scale):
            self._rebuild(self.engine.model, state.items.ids, self._edits())
        for user, records in packed.profiles.items():
            self._profiles[user] = self._profiles.get(user, b"") + records
        self._put_items(list(entries.values()))
        self._apply(packed.profiles)

    def retrain(self) -> bool:
        state = self.engine.state
        outcome = train(state, self.engine.model, available_memory())
        for reason in outcome.left_out:
            warnings.warn(reason, stacklevel=3)
        if outcome.accepted:
            self.engine = Engine(state, self.engine.content, outcome.model)
            self.version += 1
        return outcome.accepted

    def save(self, path: Path) -> None:
        state, model = self.engine.state, self.engine.model
        # Among others, this drops the records of forgotten users.
        for user in self._applier.needing_compaction(np.arange(len(state.users))):
            name = state.users.ids[user]
            if profile := self._profiles.get(name.encode()):
                self._profiles[name.encode()] = b"".join(self._applier.compacted(name, profile))
        content = _ModelFile(
            FORMAT,
            self.settings,
            self.scale,
            bundle(self._profiles.items()),
            state.items.ids,
            self._edits(),
            model.to_bytes() if model else None,
            self.version,
            self.updated,
            self._offset,
        )
        with replacing(path) as draft:
            draft.write_bytes(gzip.compress(msgspec.msgpack.encode(content), 1))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            raw = gzip.decompress(path.read_bytes())
            if (found := msgspec.msgpack.decode(raw, type=_FileVersion).matinee_model) > FORMAT:
                raise MatineeError(f"it has format {found}, so upgrade matinee")
            saved = msgspec.msgpack.decode(raw, type=_ModelFile)
            store = cls(saved.settings)
            store.scale, store.version = saved.scale, saved.version
            store.updated, store._offset = saved.updated, saved.offset
            store._profiles = dict(unbundle(saved.profiles))
            model = TrainedModel.from_bytes(saved.model) if saved.model else None
            store._rebuild(model, saved.item_ids, saved.edits)
        except FileNotFoundError:
            raise BadInput(f"there is no file {path}") from None
        except (OSError, EOFError, ValueError, zlib.error, struct.error, MatineeError) as error:
            raise BadInput(f"{path} cannot be loaded as a saved Recommender: {error}") from None
        return store

    def _records(self, lines: Iterable[bytes], now: int) -> Iterator[Record]:
        return (Record(line, now, 0, offset) for offset, line in enumerate(lines, self._offset))

    def _refuse(self, refused: list[Refusal]) -> None:
        if refused:
            offset, reason = min((record.offset, reason) for record, reason in refused)
            raise bad_record(offset - self._offset, reason)

    def _edits(self) -> list[list[StampedItem]]:
        """The catalogue's entries, grouped by the call that last changed them, oldest first."""
        state = self.engine.state
        edit_of = dict(zip(state.items.ids, state.item_stats["edited"].tolist(), strict=True))
        groups = groupby(sorted(self._items, key=edit_of.__getitem__), edit_of.__getitem__)
        return [[self._items[name] for name in names] for _, names in groups]

    def _rebuild(
        self, model: TrainedModel | None, item_ids: list[str], edits: list[list[StampedItem]]
    ) -> None:
        state = State(self.settings, self.scale or DEFAULT_SCALE)
        state.add_items(item_ids)
        self._applier = RecordApplier(state)
        for entries in edits:
            self._put_items(entries)
        self._apply(self._profiles)
        self.engine = Engine(state, ContentIndex(state), model)

    def _put_items(self, entries: Sequence[Item]) -> None:
        if entries:
            self._items |= {entry.item: entry for entry in entries}
            self._applier.state.put_items(entries)

    def _apply(self, profiles: dict[bytes, bytes]) -> None:
        applier, state = self._applier, self._applier.state
        if not profiles:
            return
        if merged := applier.apply(bundle(profiles.items())).regroup:
            ids = (state.users.ids[u].encode() for u in applier.identities.with_guests(merged))
            applier.regroup(merged, bundle((key, self._profiles.get(key, b"")) for key in ids))
        # A service computes these again in the background. Here the next query that needs one does.
        state.item_stats["row"][state.outdated_rows(drifted_only=False)] = NO_ROW
        state.recomputations += 1
