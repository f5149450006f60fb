"""A model's chat template. It is code from the model's author, so it runs in Jinja's sandbox."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from plait.errors import InputError, ModelError
from plait.generate._extra import needed
from plait.generate._folder import Folder

Messages: TypeAlias = Sequence[Mapping[str, Any]]

# These tags mark the assistant's words for training, and write nothing.
_MARKS = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")


class Template:
    def __init__(self, folder: Folder, file: str, source: str) -> None:
        sandbox = needed("jinja2.sandbox", "a chat template")
        self._place = f"the chat template in {folder.place(file)}"
        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # What transformers gives to templates.
        environment.filters["tojson"] = _to_json
        environment.globals |= _special_tokens(folder)
        environment.globals |= {"raise_exception": self._refuse, "strftime_now": _now}
        try:
            self._native = environment.from_string(_MARKS.sub(r"\1with\2", source))
        except Exception as error:  # Python's own compiler may refuse it too.
            raise ModelError(f"{self._place} is not valid: {error}") from None

    def render(self, messages: Messages) -> str:
        """Up to where the assistant's answer begins."""
        is_list = isinstance(messages, Sequence) and len(messages) > 0
        if not is_list or not all(isinstance(m, Mapping) and "role" in m for m in messages):
            raise InputError(
                'a chat is a string, or a list of messages such as {"role": "user", "content": '
                f'"Hello"}}, but is {messages!r:.100}'
            )
        try:
            return str(self._native.render(messages=list(messages), add_generation_prompt=True))
        except InputError:
            raise
        except Exception as error:  # Its expressions can raise anything.
            raise ModelError(f"{self._place} fails on these messages: {error}") from None

    def _refuse(self, reason: object) -> NoReturn:
        raise InputError(f"{self._place} refuses these messages: {reason}")


def template_of(folder: Folder) -> Template | None:
    if (file := "chat_template.jinja") in folder.names:
        return Template(folder, file, folder.text(file))
    for file in ("tokenizer_config.json", "chat_template.json"):
        source = folder.settings(file).get("chat_template", str, list)
        if isinstance(source, list):
            named = (entry for entry in source if isinstance(entry, dict))
            source = next((e.get("template") for e in named if e.get("name") == "default"), None)
        if source:
            return Template(folder, file, source)
    return None


def _special_tokens(folder: Folder) -> dict[str, Any]:
    return {
        name: token.get("content") if isinstance(token, dict) else token
        for file in ("special_tokens_map.json", "tokenizer_config.json")
        for name, token in folder.settings(file).values.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }


def _to_json(value: object, ensure_ascii: bool = False, **style: Any) -> str:
    """Jinja's own would escape the text for HTML."""
    allowed = {name: style[name] for name in ("indent", "separators", "sort_keys") if name in style}
    return json.dumps(value, ensure_ascii=ensure_ascii, **allowed)


def _now(form: str) -> str:
    return time.strftime(form)
