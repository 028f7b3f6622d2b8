"""The rows of the feature matrix, which has a column for each candidate."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.live.tables import TREND_DAYS


class Feature(NamedTuple):
    name: str
    signal: str  # what explanations and the dashboard call its group
    default: float  # its weight until a blend is learned
    floor: float  # if not 0, the feature is ln(1 + value / floor)


FEATURES: list[Feature] = []


def _row(name: str, signal: str, default: float = 0.0, floor: float = 0.0) -> int:
    FEATURES.append(Feature(name, signal, default, floor))
    return len(FEATURES) - 1


# Sums over the seeds. The first five are also the columns of the seeds' weights.
LAST = _row("near the last item", "similarity", 0.1, 0.02)
SHORT = _row("near the last few", "similarity", 0.3, 0.02)
MEDIUM = _row("near recent items", "similarity", 0.5, 0.02)
LONG = _row("near all items", "similarity", 0.2, 0.02)
SITTING = _row("near this sitting", "similarity", 0.1, 0.02)
AFTER = _row("comes after recent items", "similarity", 0.1, 0.02)
SUPPORT = _row("near many recent items", "similarity", 0.0, 0.05)
BREADTH = _row("near many of all items", "similarity", 0.0, 0.05)
SHARED = _row("shares users with recent items", "similarity", 0.0, 0.02)
PEERS = _row("chosen by similar users", "similar-users", 0.3, 0.01)
PEERS_NEXT = _row("chosen next by similar users", "similar-users", 0.1, 0.01)
PEERS_CLOSE = _row("chosen just after the last few", "similar-users", 0.1, 0.005)
RARE = _row("shares a rare value", "content", 0.1, 0.01)
TITLE = _row("shares a rare title word", "title", 0.2, 0.01)
SEEN = _row("seen before", "seen", 0.3, 0.05)
CHANNELS = len(FEATURES)

COUNT = _row("users", "popularity", -0.3, 1.0)
TRENDS = [
    _row(f"interest over {days} active days", "trending", weight, 0.1)
    for days, weight in zip(TREND_DAYS, (0.15, 0.15, 0.1, 0.1, 0.0), strict=True)
]
FIRST_TREND = TRENDS[0]
AGE = _row("days since its first event", "age", 0.0, 1.0)
YEARS = _row("years since its year", "age", 0.0, 1.0)
YEAR = _row("year", "age")
NUMBER = _row("first numeric attribute", "content")
QUALITY = _row("mean rating", "mean-rating", 0.3)
# Each trend as a share of a longer one: is the item rising or fading?
SURGES = np.array([(0, 2), (1, 2), (3, 4)])
FIRST_SURGE = len(FEATURES)
for _short, _long in SURGES:
    _row(f"trend over {TREND_DAYS[_short]} of {TREND_DAYS[_long]} days", "trending")

# How many of the last few seeds, and of all, lie within this distance of the candidate.
TRAITS = np.array([COUNT, TRENDS[3], AGE, YEAR, NUMBER, QUALITY])
TRAIT_WIDTHS = np.array([0.8, 1.0, 0.7, 0.4, 0.3, 0.6], np.float32)
FIRST_HABIT = len(FEATURES)
for _trait in TRAITS:
    _row(f"{FEATURES[_trait].name} like the last few", "habits")
    _row(f"{FEATURES[_trait].name} like all", "habits")

# Cosines with the last seed, the last few and all.
CONTENT = _row("attributes like the last item", "content", 0.2)
_row("attributes like the last few", "content", 0.6)
FIT = _row("attributes like all", "content", 1.0)

PREDICTORS = ("svd", "rsvd", "coclustering")
FIRST_PREDICTOR = len(FEATURES)
for _name, _weight in zip(PREDICTORS, (0.15, 0.25, 0.05), strict=True):
    _row(f"{_name} rating", _name, _weight)

# The same for every candidate: they tell the network which of the others to trust.
HISTORY = _row("events of the user", "context", 0.0, 1.0)
IDLE = _row("hours since the user's last event", "context", 0.0, 1.0)
PACE = _row("seconds between the last two", "context", 0.0, 5.0)
STREAK = _row("events in this sitting", "context", 0.0, 1.0)
MOOD = _row("weight of the last event", "context")
COHERENCE = _row("how near the last items were to earlier ones", "context", 0.0, 0.02)
USUAL_COUNT = _row("usual users", "context")
USUAL_YEARS = _row("usual years", "context")
USUAL_TREND = _row("usual trend", "context")
LEARNED = len(FEATURES)

# What a user has said outright. The network never sees these, so it cannot unlearn them.
DISLIKED = _row("near disliked items", "dislike", -3.0)
DISLIKED_CONTENT = _row("attributes like disliked items", "dislike", -1.5)

NAMES = [feature.name for feature in FEATURES]
SIGNALS = list(dict.fromkeys(feature.signal for feature in FEATURES))
SIGNAL_OF = np.array([SIGNALS.index(feature.signal) for feature in FEATURES])
DEFAULTS = np.array([feature.default for feature in FEATURES], np.float32)
FLOORS = np.array([feature.floor for feature in FEATURES], np.float32)
# [signal, feature]: 1 where the feature belongs to the signal.
BY_SIGNAL = np.eye(len(SIGNALS), dtype=np.float32)[:, SIGNAL_OF]
