"""A training that reads its events from Redis."""

import numpy as np

from matinee.recommender.learning import train
from matinee.recommender.live import codec
from matinee.recommender.predictors.linear import FACTORS
from matinee.recommender.ranking.model import DEFAULT
from matinee.workers import snapshot
from matinee.workers.settings import WorkerSettings
from matinee.workers.training_job import train_on
from tests.ranking.test_learning import restless
from tests.workers.support import append


def events(users):
    """Each rating follows a view of its item."""
    return [
        {"user": user, "item": item, "timestamp": time // 1000 + after, **what}
        for user, item, stars, time in restless(users)
        for after, what in enumerate([{"type": "view"}, {"rating": stars - len(item) % 3}])
    ]


def test_a_store_within_the_bound_trains_as_if_it_were_loaded(on_store):
    @on_store
    async def check(store):
        await append(store, events(100))
        applier = snapshot.empty_applier(WorkerSettings(), await store.facts())
        await snapshot.load_catalogue(store, applier.state)
        async for page in store.profiles.users():
            await snapshot.load_users(store, applier, page)
        outcome = await train_on(store, WorkerSettings())
        assert outcome.model.ranking_model is not DEFAULT
        assert outcome.model.to_bytes() == train(applier.state, None).model.to_bytes()


def test_a_larger_store_is_sampled_and_every_rated_item_is_covered(on_store):
    @on_store
    async def check(store):
        sent = events(100)
        user = sent[0]["user"]
        await append(store, sent)
        await append(store, [{"user": "gone", "item": "secret", "rating": 5, "timestamp": 1}])
        await append(store, [{"user": "gone", "type": "forget"}])
        await append(store, [{"user": "guest-1", "item": "rare", "rating": 5, "timestamp": 1}])
        await append(store, [{"type": "merge", "from": "guest-1", "user": user}])
        await store.profiles.append({user.encode(): codec.link_to(b"guest-1")}, 0)
        outcome = await train_on(store, WorkerSettings(train_events=1000))
        assert outcome.accepted and "of 102 users" in outcome.reason
        ids = np.array(outcome.model.item_ids)
        for arrays in outcome.model.predictors.values():
            covered = ids[arrays["rated"] & arrays["table"][:, FACTORS:].any(axis=1)]
            assert set(covered) == {event["item"] for event in sent} | {"rare"}
