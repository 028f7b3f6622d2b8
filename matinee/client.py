"""Calling a running service, for the command line."""

import contextlib
from collections.abc import Iterator
from typing import Any

import httpx

from matinee.settings import is_loopback
from recommender.errors import BadInput, MatineeError


class Client:
    def __init__(self, url: str, key: str | None, patience: float | None = None) -> None:
        url = url if "://" in url else f"http://{url}"
        try:
            self._address = httpx.URL(url).copy_with(username=None, password=None)
        except httpx.InvalidURL as error:
            raise BadInput(f"--url is not an address: {error}") from None
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            # Waiting for a retrain or a check can take as long as the store is large.
            timeout=httpx.Timeout(patience, connect=5),
            # Loading certificates is a third of a quick command's time.
            verify=url.startswith("https"),
            # A proxy named in the environment has no business with this machine's own service.
            trust_env=not is_loopback(self._address.host),
        )

    def call(
        self,
        method: str,
        path: str,
        /,
        *,
        json: Any = None,
        content: bytes | None = None,
        **query: Any,
    ) -> Any:
        with self.stream(method, path, json=json, content=content, **query) as response:
            if not response.read():
                return None
            try:
                return response.json()
            except ValueError:
                raise MatineeError(f"what answers at {self._address} is not matinee") from None

    @contextlib.contextmanager
    def stream(
        self,
        method: str,
        path: str,
        /,
        *,
        json: Any = None,
        content: bytes | None = None,
        **query: Any,
    ) -> Iterator[httpx.Response]:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            with self._http.stream(method, path, params=given, json=json, content=content) as reply:
                if not reply.is_success:
                    raise MatineeError(self._cause(reply))
                yield reply
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise MatineeError(
                f"nothing answers at {self._address} ({error}): run `matinee serve`, or pass --url"
            ) from None
        except httpx.HTTPError as error:
            raise MatineeError(f"the service at {self._address} broke off: {error}") from None

    def _cause(self, reply: httpx.Response) -> str:
        if reply.status_code == 401:
            return "the service needs its API key: set MATINEE_API_KEY, or pass --api-key"
        reply.read()
        try:
            return str(reply.json()["error"])
        except (ValueError, KeyError, TypeError):
            return f"{self._address} answered {reply.status_code} {reply.reason_phrase}"
