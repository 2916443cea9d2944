"""Restricts which local files a tool may read. A model chooses the paths, and is open to prompt injection."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_list


class AllowedDirectories:
    def __init__(self, directories: Iterable[Path]) -> None:
        self._directories = [directory.resolve() for directory in directories]

    def resolve_file(self, name: str) -> Path:
        """Return the path of the regular file `name`. Raise BadInput unless it is in an allowed directory.

        A relative path starts at the first directory. Symlinks are resolved before the check.
        """
        if not self._directories:
            raise BadInput("This server may read no files. Its user can start it with --allow DIRECTORY.")
        try:
            path = (self._directories[0] / name).resolve()
            is_file = path.is_file()  # reading a pipe or a device could block forever
        except OSError, RuntimeError, ValueError:  # path too long, a symlink loop, or a NUL byte
            raise BadInput(f"{name!r} is not a usable path.") from None
        if not any(path.is_relative_to(directory) for directory in self._directories):
            directories = format_list([str(directory) for directory in self._directories])
            raise BadInput(
                f"{name!r} is outside {directories}, where this server may read. "
                "Its user can add a directory with --allow DIRECTORY."
            )
        if not is_file:
            raise BadInput(f"There is no file at {path}.")
        return path


@contextmanager
def redact_parse_errors(name: str, description: str) -> Iterator[None]:
    """Replace a parser's BadInput with a message that names only the file `name` and its `description`.

    A parser's message can quote the file, which may not be the kind of file that the model claims.
    """
    try:
        yield
    except BadInput as error:
        if error.__cause__ is None or isinstance(error.__cause__, OSError):
            raise
        raise BadInput(f"{name!r} cannot be read as {description}. The command line says why.") from None


def get_default_directories() -> list[Path]:
    """Return the working directory, or no directories if it is the home directory or one of its ancestors."""
    working_directory = Path.cwd().resolve()
    return [] if Path.home().resolve().is_relative_to(working_directory) else [working_directory]
