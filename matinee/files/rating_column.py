"""What a rating column holds: ratings, counts, thumbs, or only that the user took part."""

import shlex
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matinee.files import scales
from matinee.files.columns import COUNTS
from matinee.files.scales import StoreScale, disliked_share, has_heavy_tail, infer_scale, outside
from matinee.files.sheet import Sheet, key, shown
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import LIKED_WEIGHT, Scale

LIKE, DISLIKE, VIEW, PLAY = "like", "dislike", "view", "play"
# By chance, under _FEW real ratings can be equal, and under _SEVERAL can all be low.
# From _MANY on, neither is chance.
_FEW, _SEVERAL, _MANY = 5, 20, 100
_NEARLY_ALL = 0.8


class TypeOverride(NamedTuple):
    """Rows that become events of this type, with no stars. With no type, they are no events."""

    rows: np.ndarray
    type: str | None
    reason: str
    # For every row of the sheet, if the rows have counts.
    counts: np.ndarray | None = None


def as_counts(sheet: Sheet, name: str, counts: np.ndarray, plays: np.ndarray) -> list[TypeOverride]:
    """Leaves out the rows counted 0 or less. `plays` marks those with no type of their own."""
    reason = f"{shown(name)} holds counts, not ratings"
    return [
        TypeOverride(plays & (counts > 0), sheet.options.type or PLAY, reason, counts),
        TypeOverride(counts <= 0, None, f"{shown(name)} is 0 or less"),
    ]


@dataclass
class RatingColumn:
    sheet: Sheet
    # One for each row of the sheet; NaN where the row has no rating.
    values: np.ndarray
    store: StoreScale | None
    # Whether a type column or --type says that these are ratings, as an export does.
    declared: bool
    # Whether some rows have no rating, so that --type is meant for those.
    has_blanks: bool

    def __post_init__(self) -> None:
        self.name, self.options = self.sheet.names[self.sheet.roles["rating"]], self.sheet.options
        self._scale = self.options.scale or (self.store.scale if self.store else None)
        self._type_of_all = None if self.has_blanks else self.options.type
        self._count_option = "--columns " + shlex.quote(f"count={self.name}")

    def overrides(self) -> list[TypeOverride]:
        """The rows that are not ratings, or BadInput where the column could mean two things."""
        values = self.values[~np.isnan(self.values)]
        if not len(values):
            return []
        if not self.declared and self._holds_counts(values):
            return as_counts(self.sheet, self.name, self.values, ~np.isnan(self.values))
        if outside(values, scales.WIDEST_SCALE).any():
            return []
        zero = self._unrated_value(values)
        if self.declared:
            return self._unrated(zero, VIEW)
        low, high = values.min(), values.max()
        are_thumbs = low in (0, -1) and high == 1 and np.isin(values, (low, 1)).all()
        if are_thumbs and not self.options.scale:
            return self._thumbs(values)
        rated = values[values != zero]
        if self.options.zero and len(rated) < len(values):
            self._check_dislikes(rated)
            return self._unrated(zero, self.options.type or VIEW)
        if low == high:
            return self._one_value(values)
        if len(rated) < len(values):
            # First, as the advice about zeros takes the other values for ratings.
            self._check_dislikes(rated)
            self._check_zeros(zero, values, rated)
        self._check_dislikes(values)
        return []

    def _fits_store(self, values: np.ndarray, most: int) -> bool:
        """Whether these could be a few more ratings for a store that has some."""
        store = self.store
        fits = store is not None and store.fixed and not outside(values, store.scale).any()
        return fits and len(values) < most

    def _holds_counts(self, values: np.ndarray) -> bool:
        stated = self.options.scale
        if key(self.name) in COUNTS.split():
            return not stated or disliked_share(values, stated) >= _NEARLY_ALL
        # On a scale that someone chose, they may be ratings after all.
        return scales.are_counts(values) and not stated and not self._fits_store(values, _MANY)

    def _unrated_value(self, values: np.ndarray) -> int:
        """0, or the -1 that some sites write beside ratings from 1 up."""
        lowest = self._scale.low if self._scale else 0
        is_minus_one = values.min() == -1 <= lowest and (values[values < 1] == -1).all()
        return -1 if is_minus_one and values.max() > 1 else 0

    def _unrated(self, zero: int, event_type: str) -> list[TypeOverride]:
        if self.options.zero != "unrated":
            return []
        reason = f"{zero} in {shown(self.name)} means unrated"
        return [TypeOverride(self.values == zero, event_type, reason)]

    def _thumbs(self, values: np.ndarray) -> list[TypeOverride]:
        low, name = float(values.min()), shown(self.name)
        if low == 0 and self.options.zero == "unrated":
            ones = TypeOverride(self.values == 1, self._type_of_all or LIKE, f"{name} is 1")
            return [ones, *self._unrated(0, VIEW)]
        if self._scale == Scale(low, 1) or self._fits_store(values, _FEW):
            return []
        if low == 0 and not self.options.zero and (self.store or len(values) >= _FEW):
            raise self._ambiguity(
                "holds only 0 and 1: give --zero rating if 0 is a dislike, --zero unrated if it "
                f"was only seen, or {self._count_option} if nothing happened"
            )
        if not self.store:
            # The two ends of a scale count as `dislike` and `like` do, and `compare` needs stars.
            return []
        return [
            TypeOverride(self.values == value, event_type, f"{name} holds thumbs, {low:g} and 1")
            for value, event_type in ((1, LIKE), (low, DISLIKE))
        ]

    def _one_value(self, values: np.ndarray) -> list[TypeOverride]:
        value, event_type = values[0], self._type_of_all
        fewest = _FEW if value != 1 else 1 if event_type else 2
        if self.options.scale or len(values) < fewest:
            return []
        ambiguous = value < 1
        if self.store and self._fits_store(values, _MANY):
            is_low = disliked_share(values, self.store.scale)
            if not is_low or (len(values) < _FEW and not event_type):
                return []
            ambiguous = True
        if ambiguous and not event_type:
            # Beside blank ratings, --type is already taken.
            fix = "a type column" if self.has_blanks else "--type like"
            raise self._ambiguity(
                f"is always {value:g}: give {fix} if that only says that the user took part, "
                "or --scale LOW:HIGH if these are low ratings"
            )
        reason = f"{shown(self.name)} is always {value:g}, which is no opinion"
        return [TypeOverride(self.values == value, event_type or LIKE, reason)]

    def _check_zeros(self, zero: int, values: np.ndarray, rated: np.ndarray) -> None:
        """Real ratings are rare near 0, so many zeros with few low ratings suggest unrated."""
        zeros = len(values) - len(rated)
        if rated.min() < 0:
            return
        near = np.count_nonzero(rated <= 0.3 * rated.max())
        is_spike = zeros >= max(3, 0.02 * len(values)) and zeros > 2 * near and rated.max() > 1
        if is_spike or (self._advised_scale(values) and not self._advised_scale(rated)):
            where = "far from the other ratings" if is_spike else f"off the scale {self._scale}"
            raise self._ambiguity(
                f"is {zero} in {zeros:,} of {len(values):,} rows, {where}: "
                f"give --zero unrated{self._advised_scale(rated)} if that means no rating, "
                f"or --zero rating{self._advised_scale(values)} if it is the worst rating"
            )

    def _check_dislikes(self, values: np.ndarray) -> None:
        """Refuses a reading in which nearly every row is a dislike, and never advises one."""
        if len(values) < _FEW:
            return
        stated, known = self.options.scale, self._scale
        fits = not self._advised_scale(values)
        if ((stated and fits) or self._fits_store(values, _SEVERAL)) and not has_heavy_tail(values):
            return
        scale = known if known and fits else infer_scale(values)
        share, top = disliked_share(values, scale), values.max()
        in_lower_half = len(values) >= _MANY and top <= (scale.low + scale.high) / 2
        if (share < _NEARLY_ALL and (stated or not in_lower_half)) or _are_polarised(values, scale):
            return
        own = _own_scale(values)
        fix = f"give --scale {own} if that is theirs,"
        if disliked_share(values, own) >= _NEARLY_ALL:
            fix = "correct a stray one, or give"
        line = self.sheet.lines[int(np.nanargmax(self.values))]
        raise self._ambiguity(
            f"reaches {top:g} ({self.sheet.unit} {line}), and on the scale {scale}, {share:.0%} of "
            f"its values are dislikes: {fix} {self._count_option} if they are counts, or "
            "--type rate if they are meant so"
        )

    def _advised_scale(self, values: np.ndarray) -> str:
        """The option that these ratings need, if the expected scale does not hold them."""
        fits = not self._scale or not outside(values, self._scale).any()
        return "" if fits else f" --scale {_own_scale(values)}"

    def _ambiguity(self, text: str) -> BadInput:
        # A bad row is reported first, as it may be the cause of this error.
        self.sheet.check()
        return BadInput(f"{self.sheet.path}: the column {shown(self.name)} {text}")


def _are_polarised(values: np.ndarray, scale: Scale) -> bool:
    """Whether these are stars with more likes than 2s. In counts, 2 is the commoner."""
    high = np.count_nonzero(values >= LIKED_WEIGHT * scale.high)
    return bool(scale.high <= scales.MOST_STARS and high > np.count_nonzero(values == 2))


def _own_scale(ratings: np.ndarray) -> Scale:
    """The usual scale that holds them, unless they reach only its lower half, as 0:20 does."""
    usual, top = infer_scale(ratings), ratings.max()
    if usual.low < top <= (usual.low + usual.high) / 2:
        return Scale(usual.low, float(np.ceil(top)))
    return usual
