"""The failures that users are told about in one line."""


class MatineeError(Exception):
    """A failure whose message names the cause and, where there is one, the way out."""


class BadInput(MatineeError, ValueError):
    """A record, query, file or setting that cannot be used."""


class Unavailable(MatineeError):
    """A server that may come back: the same call can be made again."""
