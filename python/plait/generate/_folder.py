"""A model's files, on this machine or on Hugging Face."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from plait._tensors import quote
from plait.errors import ModelError
from plait.generate._extra import needed

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?P<inner>(/\w[\w.-]*)*)/?")
_LEVELS = ("*", "*/*", "*/*/*")


class Folder:
    """Only the files in `names` can be reached, whatever a configuration asks for."""

    def __init__(self, title: str, names: Iterable[str], fetch: Callable[[str], Path]) -> None:
        self.title = title
        self.names = sorted(names)
        self._fetch = fetch

    def path(self, name: str) -> Path:
        if name not in self.names:
            raise ModelError(f"{quote(self.title)} has no file {quote(name)}")
        return self._fetch(name)

    def text(self, name: str) -> str:
        try:
            return self.path(name).read_text("utf-8")
        except (OSError, UnicodeError) as error:
            raise ModelError(f"cannot read {self.place(name)}: {error}") from None

    def settings(self, name: str) -> "Settings":
        """Those in a JSON file, and none if it is absent."""
        try:
            values = json.loads(self.text(name)) if name in self.names else {}
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{self.place(name)} is not JSON: {error}") from None
        if not isinstance(values, dict):
            raise ModelError(f"{self.place(name)} must hold an object, but holds {values!r:.60}")
        return Settings(values, self.place(name))

    def place(self, name: str) -> str:
        return quote(f"{self.title.rstrip('/')}/{name}")


class Settings:
    """A JSON object, whose values are checked as they are read. Null counts as absent."""

    def __init__(self, values: dict[str, Any], place: str) -> None:
        self.values = values
        self.place = place

    def get(self, key: str, *kinds: type) -> Any:
        value = self.values.get(key)
        if value is None or isinstance(value, kinds):
            return value
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise ModelError(f"{self.place}: {quote(key)} must be {expected}, but is {value!r:.60}")

    def count(self, *keys: str) -> int | None:
        """The first of them that is there."""
        for key in keys:
            if (value := self.get(key, int)) is not None:
                if value < 1:
                    raise ModelError(
                        f"{self.place}: {quote(key)} must be 1 or more, but is {value}"
                    )
                return int(value)
        return None

    def numbers(self, key: str) -> list[int]:
        """A list of whole numbers, or just one."""
        value = self.get(key, int, list)
        items = [value] if isinstance(value, int) else value or []
        if not all(isinstance(item, int) for item in items):
            raise ModelError(f"{self.place}: {quote(key)} must hold integers, but is {value!r:.60}")
        return items

    def part(self, key: str) -> "Settings":
        return Settings(self.get(key, dict) or {}, self.place)


def open_folder(model: str | os.PathLike[str]) -> Folder:
    """A string that is no path here is a name on Hugging Face, perhaps with a folder after it."""
    path = Path(model)
    if os.path.isdir(path):  # noqa: PTH112  # Unlike Path's, it never raises.
        return _local(str(model), path)
    if os.path.lexists(path):
        raise ModelError(
            f"{quote(str(model))} is a file; give the folder that holds the model's configuration"
        )
    named = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    if named is None or os.path.lexists(path.parts[0]):
        raise ModelError(
            f"there is no folder {quote(str(model))}; give a model's folder, or its name on "
            "Hugging Face as OWNER/NAME"
        )
    return _on_hub(named[0], named["repository"], named["inner"].lstrip("/"))


def _local(title: str, path: Path) -> Folder:
    files = (file for level in _LEVELS for file in path.glob(level) if file.is_file())
    return Folder(title, (str(file.relative_to(path)) for file in files), path.absolute().joinpath)


def _on_hub(title: str, repository: str, inner: str) -> Folder:
    """Files are fetched as they are needed, all from one revision."""
    hub = needed("huggingface_hub", "a model on Hugging Face")

    def failure(error: Exception) -> ModelError:
        return ModelError(
            f"{quote(title)} is no folder here, and cannot be had from Hugging Face: {error}"
        )

    # The errors of the hub and of its HTTP library have no other base than Exception.
    try:
        info = hub.model_info(repository)
    except Exception as error:
        try:
            kept = hub.snapshot_download(repository, local_files_only=True)
        except Exception:
            raise failure(error) from None
        return _local(title, Path(kept, inner))

    prefix = f"{inner}/" if inner else ""

    def fetch(name: str) -> Path:
        try:
            return Path(hub.hf_hub_download(repository, prefix + name, revision=info.sha))
        except Exception as error:
            raise failure(error) from None

    names = (file.rfilename for file in info.siblings or ())
    return Folder(title, (n.removeprefix(prefix) for n in names if n.startswith(prefix)), fetch)
