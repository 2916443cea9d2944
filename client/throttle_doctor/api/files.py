"""Reads and writes the user's files, converting each failure to a one-line BadInput."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from throttle_doctor.errors import BadInput

type FilePath = str | os.PathLike[str]


@contextmanager
def translate_read_errors(name: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInput(
            f"Cannot read {name}: it is not UTF-8 text. Windows PowerShell's > writes UTF-16, so there "
            "use | Out-File -Encoding utf8."
        ) from error


def read_text(path: Path) -> str:
    with translate_read_errors(path):
        return path.read_text(encoding="utf-8-sig")


def write_bytes(path: Path, content: bytes) -> None:
    try:
        if path.is_file():
            _replace_atomically(path.resolve(), content)
        else:
            path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from error


def _replace_atomically(path: Path, content: bytes) -> None:
    """Replace `path` through a temporary file, so that a full disk leaves the old content intact."""
    temporary_path = path.with_name(f".throttle-doctor-{uuid4().hex}")
    try:
        temporary_path.touch()
        shutil.copymode(path, temporary_path)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
