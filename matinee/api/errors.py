"""The errors that say which record or which reply caused them."""

from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable


class RequestError(MatineeError):
    """A call that failed.

    `status` is the HTTP status, if a service answered. `position` is that of the first bad
    record, from 0. `accepted` counts the records that earlier requests of one `send` delivered.
    """

    def __init__(
        self, message: str, status: int | None = None, position: int | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.position, self.accepted = status, position, 0


class InvalidRequest(RequestError, BadInput):
    """A record or a query is wrong, so repeating the call cannot help."""


class AccessDenied(RequestError):
    """The key is missing, wrong or read-only."""


class ServiceUnavailable(RequestError, Unavailable):
    """The service did not answer, or cannot reach Kafka or Redis."""


def bad_record(position: int, reason: str, status: int | None = None) -> InvalidRequest:
    return InvalidRequest(f"record {position} (counting from 0): {reason}", status, position)
