"""Answers to queries, from the live state and one model. Asking creates no state."""

import copy

import numpy as np

from matinee.recommender.content.estimate import item_rating
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.methods import METHODS as CONTENT_METHODS
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import NO_EVENTS, ONE
from matinee.recommender.numeric.threads import CORES, POOL
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import RatingHistory, Scorer
from matinee.recommender.ranking import (
    context,
    hybrid,
    learned,
    lists,
    similar_features,
    similar_items,
)
from matinee.recommender.ranking.context import NO_ITEMS, RequestContext
from matinee.recommender.ranking.explain import Answer, reasons
from matinee.recommender.ranking.model import DEFAULT
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.rerankers import RERANKERS
from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.schema.query import (
    Entry,
    Prediction,
    Query,
    Ranked,
    SimilarBy,
    SimilarQuery,
    Why,
)
from matinee.recommender.serving.model import TrainedModel, damaged

_SHARED_USERS = 48
LIST_METHODS = ("hybrid", "trending", "popular", *CONTENT_METHODS)


class Engine:
    """Not thread-safe. Engines with different models may share a state and a content index."""

    def __init__(self, state: State, content: ContentIndex, model: TrainedModel | None) -> None:
        self.state, self.content, self.model = state, content, model
        self.ranker = Ranker(content)
        self._second_ranker: Ranker | None = None
        self.ranking_model = model.ranking_model if model else DEFAULT
        self.similar_model = (model and model.similar) or similar_features.DEFAULT
        self._unmatched: set[str] = set()
        self._items_matched = 0
        if model:
            self._load(model)

    def recommend(self, query: Query) -> Ranked:
        self.refresh()
        answer = self._answer(context.of_query(self.content, query), query.offset + query.n)
        listing = answer.listing.part(slice(query.offset, query.offset + query.n))
        ids, catalogue = self.state.items.ids, self.state.catalogue
        entries = [
            Entry(ids[item], score, (known := catalogue[item]) and known.title)
            for item, score in zip(listing.items.tolist(), listing.scores.tolist(), strict=True)
        ]
        if query.explain:
            explained = reasons(self.ranker, answer, listing.items.tolist())
            for entry, because in zip(entries, explained, strict=True):
                entry.because = because
        return Ranked(entries, answer.source)

    def similar(self, query: SimilarQuery) -> Ranked:
        self.refresh()
        return similar_items.similar(self.ranker, self.similar_model, query)

    def similar_lists(
        self, items: np.ndarray, n: int, by: SimilarBy = "hybrid"
    ) -> similar_items.SimilarLists:
        self.refresh()
        return similar_items.similar_lists(self.ranker, self.similar_model, items, n, by)

    def unseen_list(self, user: int, n: int, method: str = "hybrid") -> np.ndarray:
        """Item numbers padded with -1, with none that the user has had. Lists are scored so."""
        self.refresh()
        line, found = self.state.timeline(user), np.full(n, -1, np.int32)
        seen = line["item"][~self.state.event_types.takes_off[line["type"]]]
        request = RequestContext(Query(user="", method=method), [line][: len(line)], None, seen)
        items = self._answer(request, n).listing.items[:n]
        found[: len(items)] = items
        return found

    def lists(
        self, users: np.ndarray, n: int, method: str = "hybrid", diversity: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Item numbers padded with -1, scores and sources, for user numbers; -1 is a stranger."""
        self.refresh()
        state = self.state
        if not state.whole and method == "hybrid":
            # Rows from the store are quicker to read together.
            seeds = [self.ranker.seeds(state.timeline(user)).events for user in users[users >= 0]]
            state.need_rows(np.concatenate([events["item"] for events in (NO_EVENTS, *seeds)]))
        plain = method == "hybrid" and not diversity and state.whole
        # With every row cached, plain lists only read the state, so two threads can share it.
        if not plain or len(users) < _SHARED_USERS or CORES < 2 or len(state.missing_rows()):
            return self._lists(users, n, method, diversity)
        other, half = self._for_second_thread(), len(users) // 2
        theirs = POOL.submit(other._lists, users[half:], n, method, diversity)
        try:
            items, scores, sources = self._lists(users[:half], n, method, diversity)
        finally:
            more = theirs.result()
        return np.vstack((items, more[0])), np.vstack((scores, more[1])), sources + more[2]

    def _for_second_thread(self) -> "Engine":
        """This engine, with a ranker of its own."""
        self._second_ranker = self._second_ranker or Ranker(self.content)
        other = copy.copy(self)
        other.ranker = self._second_ranker
        other.ranker.learned = self.ranker.learned
        other.ranker.refresh()
        return other

    def _lists(
        self, users: np.ndarray, n: int, method: str, diversity: float
    ) -> tuple[np.ndarray, np.ndarray, list[str]]:
        items, scores = np.full((len(users), n), -1, np.int32), np.zeros((len(users), n))
        sources = []
        for index, user in enumerate(users.tolist()):
            name = self.state.users.ids[user] if user >= 0 else ""
            query = Query(user=name, method=method, diversity=diversity)
            line = self.state.timeline(user) if user >= 0 else NO_EVENTS
            listing, source, *_ = self._answer(RequestContext(query, [line][: len(line)]), n)
            size = min(n, len(listing.items))
            items[index, :size], scores[index, :size] = listing.items[:n], listing.scores[:n]
            sources.append(source)
        return items, scores, sources

    def predict(self, user: str | None, item: str, method: str) -> Prediction:
        """With no user: the item's mean rating, or an estimate from its attributes."""
        if user is None:
            return item_rating(self.content, item)
        self.refresh()
        line, items = self.state.timeline_of(user), self.state.items.find([item])
        if (scorer := self._scorer(method)).reads_other_users:
            self.state.need_peers([line], items)
        ratings, fallback = scorer.predict(_history(line), items)
        return Prediction(ratings.item(), method, fallback.item())

    def why(self, user: str, item: str, n: int = 10) -> Why:
        """Where the item stands in the user's hybrid list. The first n count as listed."""
        self.refresh()
        state, request = self.state, context.of_query(self.content, Query(user=user))
        number = state.items.numbers.get(item, -1)
        if number >= 0 and state.item_stats["withheld"][number]:
            return Why("hidden", "it is hidden" if state.catalogue[number] else "it was deleted")
        if number < 0 or not state.listable(number):
            return Why("unknown", "it is not in the catalogue, and no event names it")
        if number in request.taken(state):
            line = request.members[0]
            event = line[line["item"] == number][0]
            kind, stars = state.event_types.names[event["type"]], event["rating"]
            did = f"has a `{kind}` event for it" if np.isnan(stars) else f"rated it {stars:g}"
            return Why("rated", f"the user {did}, which takes it off their lists")

        listing, source, scored, _ = answer = self._answer(request, limits.LIST_LENGTH)
        places = np.flatnonzero(listing.items == number)
        if not len(places) or (scored and number not in scored.items):
            return Why(
                "not-a-candidate",
                "nothing that the user has had leads to it, and it is not trending",
            )
        score, rank = listing.scores[places].item(), places.item() + 1
        because = reasons(self.ranker, answer, [number])[0]
        detail = f"it is number {rank} on the user's {source} list"
        return Why("listed" if rank <= n else "ranked", detail, rank, score, because)

    def refresh(self) -> None:
        """Catch up with the state. Every query does this itself."""
        self.ranker.refresh()
        ids = self.state.items.ids
        # A model can arrive before this process has met all of its items.
        if self.model and not self._unmatched.isdisjoint(ids[self._items_matched :]):
            self._load(self.model)
        self._items_matched = len(ids)

    def _answer(self, request: RequestContext, n: int) -> Answer:
        """The first n, or more."""
        depths = {each: depth for each in RERANKERS if (depth := each.depth(request.query))}
        answer = self._ordered(request, max([n, *depths.values()]))
        for reranker in depths:
            answer = answer._replace(
                listing=reranker.rerank(self.ranker, request, answer.listing, n),
                steps=(*answer.steps, (reranker.SIGNAL, answer.listing)),
            )
        return answer

    def _ordered(self, request: RequestContext, n: int) -> Answer:
        ranker, method = self.ranker, request.query.method
        if method == "hybrid":
            boosts = hybrid.boosts_of(ranker, self.similar_model, request)
            if scored := hybrid.score(ranker, self.ranking_model, request, boosts):
                return Answer(
                    lists.hybrid(ranker, request, scored, boosts, n), scored.source, scored
                )
            if self.model and self.model.newcomer:
                return Answer(lists.newcomer(ranker, request, self.model.newcomer, n), "trending")
        if method in ("hybrid", "trending"):
            return Answer(lists.trending(ranker, request, n), "trending")
        return Answer(lists.by_scores(ranker, request, self._scores(request), n), method)

    def _scores(self, request: RequestContext) -> np.ndarray:
        """For every item. A group gets the mean of its members' predicted ratings."""
        query = request.query
        if query.method == "popular":
            return self.state.item_stats["interest"] / ONE
        if query.method in CONTENT_METHODS:
            return CONTENT_METHODS[query.method](self.content, query, request.members)
        if query.method not in registry.METHODS:
            names = ", ".join([*LIST_METHODS, *registry.METHODS])
            raise BadInput(f"there is no method `{query.method[:60]}`; choose from {names}")
        scorer, items = self._scorer(query.method), np.arange(len(self.state.items))
        members = request.members or [NO_EVENTS]
        if scorer.reads_other_users:
            self.state.need_peers(members, NO_ITEMS)
        return np.mean([scorer.predict(_history(line), items)[0] for line in members], axis=0)

    def _scorer(self, method: str) -> Scorer:
        if scorer := self.ranker.learned.predictors.get(method):
            return scorer
        registry.method_named(method)
        if method not in registry.fitted_names(self.state.model_config):
            raise BadInput(
                f'`{method}` is not fitted; add methods = ["{method}"] to the config file, '
                "restart, and run `matinee retrain`"
            )
        raise MatineeError(
            f"no model has `{method}` yet; run `matinee retrain`, which says if it is left out"
        )

    def _load(self, model: TrainedModel) -> None:
        numbers = self.state.items.find(model.item_ids)
        try:
            predictors = {
                name: registry.load(name, arrays, numbers, self.state)
                for name, arrays in model.predictors.items()
            }
            self.ranker.learned = learned.load(
                model.signals, model.worth, predictors, numbers, self.state.event_types
            )
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise damaged(error) from None
        self._unmatched = {model.item_ids[at] for at in np.flatnonzero(numbers < 0).tolist()}
        self._items_matched = len(self.state.items)


def _history(line: np.ndarray) -> RatingHistory:
    starred = ~np.isnan(line["rating"])
    return RatingHistory(line["item"][starred], line["rating"][starred], line["time"][starred])
