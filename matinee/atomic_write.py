"""Replacing a file in one step, so that a failure leaves the old one."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from matinee.recommender.schema.errors import BadInput, MatineeError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that only its owner can read, renamed to `path` once it is written."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".matinee-") as folder:
            draft = Path(folder) / path.name
            draft.touch(mode=0o600)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise MatineeError(f"cannot write {path}: {error.strerror}") from None
