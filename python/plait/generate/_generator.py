"""The loop that generates, over tokens and over text."""

import math
import operator
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Unpack

from plait._options import Keywords
from plait._program import Program
from plait._tensors import Array, quote
from plait.errors import InputError
from plait.generate._decoder import Decoder
from plait.generate._folder import open_folder
from plait.generate._layout import layout_of
from plait.generate._sampling import Sampler, Sampling
from plait.generate._template import Messages, Template, template_of
from plait.generate._text import Tokenizer


class Generator:
    """A language model, compiled.

    Each call stands by itself, and is given its whole prompt. But the cache of the previous one is
    kept, so only what differs is read: in a chat, the new message.

    Args:
        model: A folder, or a name on Hugging Face: "owner/name", or "owner/name/folder".
        target: As for `plait.compile`, whose other options it takes too.
        file: The decoder's path in the folder, where there are several.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        target: str = "cpu",
        *,
        file: str | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"the model must be a folder or a name, but is {model!r:.100}")
        self._folder = open_folder(model)
        self._layout = layout_of(self._folder, file)
        self._decoder = Decoder(self._layout, target, **options)

    @property
    def context_length(self) -> int | None:
        """The most tokens in a prompt and its answer together, if the folder says."""
        return self._layout.context

    @property
    def has_chat_template(self) -> bool:
        return self._template is not None

    @property
    def programs(self) -> list[Program]:
        """One for each of the model's graphs; and on a CPU, one more for a single token."""
        return self._decoder.programs

    def chat(
        self,
        messages: str | Messages,
        *,
        max_new_tokens: int | None = None,
        stop_at_end: bool = True,
        **sampling: Unpack[Sampling],
    ) -> Iterator[str]:
        """The assistant's answer, in pieces of whole characters. The options are those of `tokens`.

        `messages` is the whole conversation, as dicts of "role" and "content". A string is one
        message from the user; a model without a chat template continues it instead.
        """
        if self._template is None:
            if isinstance(messages, str):
                return self.complete(
                    messages, max_new_tokens=max_new_tokens, stop_at_end=stop_at_end, **sampling
                )
            raise InputError(
                f"{quote(self._folder.title)} has no chat template, so it can only continue a "
                "text; give a prompt as a string, or use a model that is tuned for chat"
            )
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        prompt = self._tokenizer.encode(self._template.render(messages), is_templated=True)
        answer = self._start(prompt, max_new_tokens, stop_at_end, sampling)
        return self._tokenizer.stream(answer, before=[])

    def complete(
        self,
        text: str,
        *,
        max_new_tokens: int | None = None,
        stop_at_end: bool = True,
        **sampling: Unpack[Sampling],
    ) -> Iterator[str]:
        """What follows the text, with no chat template. The options are those of `tokens`."""
        prompt = self._tokenizer.encode(text, is_templated=False)
        answer = self._start(prompt, max_new_tokens, stop_at_end, sampling)
        return self._tokenizer.stream(answer, before=prompt)

    def tokens(
        self,
        prompt: Iterable[int],
        *,
        max_new_tokens: int | None = None,
        stop_at_end: bool = True,
        **sampling: Unpack[Sampling],
    ) -> Iterator[int]:
        """The tokens that follow the prompt's, until the context is full at the latest.

        Args:
            max_new_tokens: The most to give.
            stop_at_end: Whether to stop before a token that ends the model's text or turn.
            sampling: `temperature`, `top_k`, `top_p` and `seed`: see `Sampling`.
        """
        return self._start(prompt, max_new_tokens, stop_at_end, sampling)

    def logits(self, prompt: Iterable[int]) -> Array:
        """The model's score for each token as the next one."""
        return self._decoder.logits(self._checked(prompt))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._folder)

    @cached_property
    def _template(self) -> Template | None:
        return template_of(self._folder)

    def _start(
        self, prompt: Iterable[int], most: int | None, stop_at_end: bool, sampling: Sampling
    ) -> Iterator[int]:
        """Raises at once what is wrong with the request."""
        if most is not None and not (isinstance(most, Integral) and most >= 0):
            raise InputError(f"max_new_tokens must be a whole number, 0 or more, but is {most!r}")
        tokens = self._checked(prompt)
        limit = min(
            self.context_length or math.inf, math.inf if most is None else len(tokens) + most
        )
        ends = self._layout.end_tokens if stop_at_end else frozenset()
        sampler = Sampler(self._layout.sampling, sampling)

        def following() -> Iterator[int]:
            while len(tokens) < limit:
                if (token := sampler.choose(self._decoder.logits(tokens))) in ends:
                    return
                tokens.append(token)
                yield token

        return following()

    def _checked(self, prompt: Iterable[int]) -> list[int]:
        try:
            tokens = [operator.index(token) for token in prompt]
        except TypeError:
            raise InputError(
                f"the prompt must be a list of token ids, but is {prompt!r:.100}"
            ) from None
        if not tokens:
            raise InputError("the prompt is empty, and needs at least one token")
        count = self._decoder.vocabulary
        if (wrong := next((token for token in tokens if not 0 <= token < count), None)) is not None:
            raise InputError(f"the prompt has the token {wrong}; ids go from 0 to {count - 1}")
        if self.context_length is not None and len(tokens) >= self.context_length:
            raise InputError(
                f"the prompt has {len(tokens)} tokens, and the model's context holds "
                f"{self.context_length} with the answer; shorten it, or drop earlier messages"
            )
        return tokens
