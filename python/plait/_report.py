"""What the compiler made of a model, and why: as data, and as a page."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

from plait import _native
from plait._compiler import ModelSource, _load, _values_for
from plait._options import Keywords, compiling
from plait.errors import InputError


@dataclass(frozen=True)
class Report:
    """The kernels, why each is apart from its neighbours, their code and the memory plan."""

    json: str = field(repr=False)
    """What `plait explain --json` prints."""
    html: str = field(repr=False)
    """One page, which needs no other file and no network."""
    _model_files: tuple[bytes, ...] = field(default=(), repr=False, compare=False)

    @cached_property
    def data(self) -> dict[str, Any]:
        """The JSON, parsed."""
        return dict(json.loads(self.json))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, whole or not at all, and never over one of the model's files."""
        _native.write_file(os.fsencode(path), self.html.encode(), self._model_files)


def report(
    model: ModelSource,
    inputs: Mapping[str, object] | None = None,
    *,
    profile: bool = False,
    target: str = "cpu",
    **options: Unpack[Keywords],
) -> Report:
    """Describes how the model compiles. The options are those of `compile`.

    With `inputs`, it describes the variant that serves them, at their sizes. With `profile` too, it
    runs the program and times each kernel.
    """
    if profile and inputs is None:
        raise InputError("profile=True runs the model, so it needs inputs")
    with compiling(target, **options) as checked:
        loaded = _load(model)
        files = tuple(_native.files_of(loaded))
        if inputs is None:
            return Report(*loaded.report(checked), files)
        return Report(
            *loaded.report_call(_values_for(loaded, inputs), checked, bool(profile)), files
        )
