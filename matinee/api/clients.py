"""The clients of a running service. They only do the I/O of the calls in `calls.py`."""

import asyncio
import ssl
import time
from typing import Any, Self, TypeVar, Unpack

import httpx

from matinee.api.arguments import Events, FileKeywords, Items, QueryKeywords, SimilarKeywords
from matinee.api.calls import Call, Calls, HttpRequest
from matinee.recommender.schema.events import Id
from matinee.recommender.schema.query import ItemList, Prediction, Why
from matinee.recommender.schema.status import Status

T = TypeVar("T")


class Client:
    """Calls a service over connections that it keeps open. Threads may share one."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8400",
        api_key: str | None = None,
        *,
        timeout: float | None = 60.0,
        retries: int = 3,
    ) -> None:
        self._calls = Calls(url, api_key, timeout, retries)
        self._http = httpx.Client(verify=ssl.create_default_context(), trust_env=False)

    def send(
        self,
        events: Events | None = None,
        items: Items | None = None,
        *,
        wait: bool = False,
        **reading: Unpack[FileKeywords],
    ) -> int:
        """Send item patches and then events, and return how many records were accepted.

        With `wait`, it returns once lists reflect them.
        """
        return self._run(self._calls.send(events, items, wait, reading))

    def recommend(self, user: Id | None = None, **query: Unpack[QueryKeywords]) -> ItemList:
        """A list for a user, a group or a visitor."""
        return self._run(self._calls.recommend({"user": user, **query}))

    def similar(self, item: Id, **query: Unpack[SimilarKeywords]) -> ItemList:
        """The items nearest to this one."""
        return self._run(self._calls.similar({"item": item, **query}))

    def predict(
        self, user: Id | None = None, item: Id | None = None, method: str = "rsvd"
    ) -> Prediction:
        """A predicted rating. With no user, the item's mean."""
        return self._run(self._calls.predict(user, item, method))

    def why(self, user: Id, item: Id) -> Why:
        """Why the item is, or is not, on the user's list."""
        return self._run(self._calls.why(user, item))

    def forget(self, user: Id) -> bool:
        """Erase a user's history. False if nothing was stored."""
        return self._run(self._calls.forget(user))

    def status(self) -> Status:
        """Counts, lag and the model in use."""
        return self._run(self._calls.status())

    def settle(self) -> None:
        """Wait until all that was sent so far is applied and its lists are written."""
        self._run(self._calls.settle())

    def retrain(self) -> bool:
        """Train now. False if the new model was worse, so that the old one stays."""
        return self._run(self._calls.retrain())

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, call: Call[T]) -> T:
        result: Any = None
        while True:
            try:
                step = call.send(result)
            except StopIteration as done:
                return done.value
            result = self._request(step) if isinstance(step, HttpRequest) else step()

    def _request(self, request: HttpRequest) -> httpx.Response | Exception:
        time.sleep(request.pause)
        try:
            return self._http.request(**self._calls.arguments(request))
        except httpx.RequestError as error:
            return error


class AsyncClient:
    """`Client` for asyncio. Files are read, and records encoded, in a thread."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8400",
        api_key: str | None = None,
        *,
        timeout: float | None = 60.0,
        retries: int = 3,
    ) -> None:
        self._calls = Calls(url, api_key, timeout, retries)
        self._http = httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False)

    async def send(
        self,
        events: Events | None = None,
        items: Items | None = None,
        *,
        wait: bool = False,
        **reading: Unpack[FileKeywords],
    ) -> int:
        """Send item patches and then events, and return how many records were accepted.

        With `wait`, it returns once lists reflect them.
        """
        return await self._run(self._calls.send(events, items, wait, reading))

    async def recommend(self, user: Id | None = None, **query: Unpack[QueryKeywords]) -> ItemList:
        """A list for a user, a group or a visitor."""
        return await self._run(self._calls.recommend({"user": user, **query}))

    async def similar(self, item: Id, **query: Unpack[SimilarKeywords]) -> ItemList:
        """The items nearest to this one."""
        return await self._run(self._calls.similar({"item": item, **query}))

    async def predict(
        self, user: Id | None = None, item: Id | None = None, method: str = "rsvd"
    ) -> Prediction:
        """A predicted rating. With no user, the item's mean."""
        return await self._run(self._calls.predict(user, item, method))

    async def why(self, user: Id, item: Id) -> Why:
        """Why the item is, or is not, on the user's list."""
        return await self._run(self._calls.why(user, item))

    async def forget(self, user: Id) -> bool:
        """Erase a user's history. False if nothing was stored."""
        return await self._run(self._calls.forget(user))

    async def status(self) -> Status:
        """Counts, lag and the model in use."""
        return await self._run(self._calls.status())

    async def settle(self) -> None:
        """Wait until all that was sent so far is applied and its lists are written."""
        await self._run(self._calls.settle())

    async def retrain(self) -> bool:
        """Train now. False if the new model was worse, so that the old one stays."""
        return await self._run(self._calls.retrain())

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, call: Call[T]) -> T:
        result: Any = None
        while True:
            try:
                step = call.send(result)
            except StopIteration as done:
                return done.value
            result = await (
                self._request(step) if isinstance(step, HttpRequest) else asyncio.to_thread(step)
            )

    async def _request(self, request: HttpRequest) -> httpx.Response | Exception:
        await asyncio.sleep(request.pause)
        try:
            return await self._http.request(**self._calls.arguments(request))
        except httpx.RequestError as error:
            return error
