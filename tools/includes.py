"""The project's C++ files, and the project headers that they include."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

_SUFFIXES = {".cpp", ".hpp", ".h"}
_SEARCH_PATH = ("include", "src", "tests")
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def cpp_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in _SUFFIXES)


def direct_includes(file: Path, root: Path = ROOT) -> Iterator[tuple[int, Path]]:
    """Yields the line number and the header for each include that names a file of the project."""
    folders = [file.parent, *(root / folder for folder in _SEARCH_PATH)]
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if match := _INCLUDE.match(line):
            candidates = (folder / match[1] for folder in folders)
            if header := next((path for path in candidates if path.is_file()), None):
                yield number, header.resolve()


def with_includes(file: Path, root: Path = ROOT) -> set[Path]:
    """The file, and every project header that it reaches."""
    reached = {file}
    pending = [file]
    while pending:
        fresh = {header for _, header in direct_includes(pending.pop(), root)} - reached
        reached |= fresh
        pending += fresh
    return reached
