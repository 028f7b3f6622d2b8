"""Each stage takes a new member with no change elsewhere."""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from matinee.recommender.ranking import candidates, rerankers
from matinee.recommender.ranking.stages import Listing

# Imports the features with one more file in their package, and one more line in their list.
WITH_THE_SIGNAL = """
import importlib.util, sys
folder, name = sys.argv[1], "matinee.recommender.ranking.features"
spec = importlib.util.find_spec(name)
sys.modules[name] = features = importlib.util.module_from_spec(spec)
features.__path__.append(folder)
listed = f"from {name} import rated_share\\nGROUPS = [rated_share,"
exec(open(spec.origin).read().replace("GROUPS: list[FeatureGroup] = [", listed), vars(features))

from matinee.recommender.learning import train
from matinee.recommender.ranking.model import DEFAULT
from matinee.recommender.serving.model import TrainedModel
from worlds import World, fans, films

assert TrainedModel.from_bytes(open(f"{folder}/model", "rb").read()).ranking_model is DEFAULT
events = fans() + [(f"v{u}", *rest) for u, *rest in fans(100, kind="view", seed=1)]
outcome = train(World(events, films(200)).state, None)
assert outcome.signal_weights["rated-share"] > 0
entries = World(events, films(200), outcome.model).ask(user="fan-1", explain=True, n=100).items
assert "rated-share" in {reason.signal for entry in entries for reason in entry.because}
"""


def test_the_signal_in_the_contributors_guide(tmp_path, outcome):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    (tmp_path / "rated_share.py").write_text(re.search(r"```python\n(.*?)```", guide, re.S)[1])
    (tmp_path / "model").write_bytes(outcome.model.to_bytes())
    command = [sys.executable, "-c", WITH_THE_SIGNAL, tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parent)


def test_a_new_source_offers_candidates(shared, monkeypatch):
    item = shared.items(user="fan-1", n=1000)[-1]
    assert shared.engine.why("fan-1", item).verdict == "not-a-candidate"
    offer = [(shared.state.items.find([item]), 1)]
    monkeypatch.setattr(candidates, "SOURCES", [*candidates.SOURCES, lambda *_: offer])
    assert shared.engine.why("fan-1", item).verdict == "ranked"


def test_a_new_reranker_orders_the_list_and_is_explained(shared, monkeypatch):
    plain = shared.items(user="fan-1", n=20)
    reverse = ModuleType("reverse")
    reverse.SIGNAL, reverse.depth = "reversed", lambda query: 20
    reverse.rerank = lambda _, __, listing, n: Listing(np.flip(listing.items), listing.scores)
    extended = [*rerankers.RERANKERS, reverse]
    monkeypatch.setattr("matinee.recommender.serving.engine.RERANKERS", extended)
    entries = shared.ask(user="fan-1", n=5, explain=True).items
    assert [entry.item for entry in entries] == plain[::-1][:5]
    for entry in entries:
        assert entry.because[-1].signal == "reversed"
        assert sum(part.contribution for part in entry.because) == pytest.approx(entry.score)
