"""The service's socket."""

import socket

from matinee.recommender.schema.errors import MatineeError


def listen(host: str, port: int) -> socket.socket:
    """Opened before anything slow, so that a clash shows at once and early callers just wait."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise MatineeError(f"cannot listen on {host}:{port}: {error.strerror}") from None
