"""Between text and tokens, by the model's own tokenizer."""

from collections.abc import Iterable, Iterator

from plait.errors import InputError, ModelError
from plait.generate._extra import needed
from plait.generate._folder import Folder

_FILE = "tokenizer.json"
_BROKEN = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    def __init__(self, folder: Folder) -> None:
        tokenizers = needed("tokenizers", "reading and writing text")
        if _FILE not in folder.names:
            raise ModelError(
                f"there is no {folder.place(_FILE)}; copy it from the original model, or write it "
                "with transformers: AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
            )
        text = folder.text(_FILE)
        try:
            self._native = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # It raises no narrower class.
            raise ModelError(f"{folder.place(_FILE)} is not a tokenizer: {error}") from None
        self._native.no_truncation()
        self._native.no_padding()

    def encode(self, text: str, *, is_templated: bool) -> list[int]:
        """A template has written the special tokens that a sequence begins with."""
        if not isinstance(text, str):
            raise InputError(f"the prompt must be a string, but is a {type(text).__name__}")
        try:
            text.encode()
        except UnicodeError as error:
            raise InputError(f"the prompt is not valid Unicode: {error}") from None
        return list(self._native.encode(text, add_special_tokens=not is_templated).ids)

    def stream(self, tokens: Iterable[int], before: list[int]) -> Iterator[str]:
        """Text in whole characters. One that the last token leaves unfinished is dropped.

        A token's text depends on those before it, as for a leading space, so each piece is what
        decoding its tokens adds to decoding those of the previous piece.
        """
        waiting: list[int] = []
        text = ""
        for token in tokens:
            waiting.append(token)
            text = self._native.decode(before + waiting)[len(self._native.decode(before)) :]
            if text and not text.endswith(_BROKEN):
                yield text
                before, waiting, text = waiting, [], ""
        if text := text.rstrip(_BROKEN):
            yield text
