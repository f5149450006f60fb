"""Answers a prompt with a language model in ONNX; with no prompt, chats."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module

from plait.errors import InputError
from plait.generate._generator import Generator
from plait.generate._sampling import checked

# A terminal would obey these.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("plait generate", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="A model's folder, or its name on Hugging Face")
    add("prompt", metavar="PROMPT", nargs="?", help="With -, all of standard input")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--system", metavar="TEXT", help="The message that the chat begins with")
    form("--raw", action="store_true", help="Continue the prompt, without the chat template")
    add("--max-new-tokens", type=int, metavar="N", help="In each answer (default: no limit)")
    add("--temperature", type=float, metavar="X", help="0 is greedy (default: the model's)")
    add("--top-k", type=int, metavar="N", help="Draw from the N likeliest tokens")
    add("--top-p", type=float, metavar="X", help="Draw from the likeliest, up to this probability")
    add("--seed", type=int, metavar="N", help="Makes the draws repeatable")
    add("--file", metavar="PATH", help="The decoder in the folder, where there are several")
    add("--target", default="cpu", metavar="NAME", help="One of `plait targets` (default: cpu)")
    add("--threads", type=int, metavar="N", help="(default: all that are allowed)")
    add("--precision", default="f32", metavar="TYPE", help="What contractions round to")
    add("--exact", action="store_true", help="Leave out the guarded shortcuts")
    add("--no-cache", action="store_true", help="Skip the compile cache")
    request = parser.parse_intermixed_args(arguments)
    if request.raw and request.prompt is None:
        parser.error("--raw needs a PROMPT")
    if (request.max_new_tokens or 0) < 0:
        parser.error(f"--max-new-tokens must be 0 or more, but is {request.max_new_tokens}")
    names = ("temperature", "top_k", "top_p", "seed")
    try:
        request.sampling = checked({name: getattr(request, name) for name in names})
    except InputError as error:
        parser.error(str(error))
    return request


def _show(pieces: Iterable[str]) -> str:
    """Prints them as they come, and returns them all."""
    whole = []
    encoding = sys.stdout.encoding or "utf-8"
    try:
        for piece in pieces:
            whole.append(piece)
            shown = _CONTROLS.sub("", piece) if sys.stdout.isatty() else piece
            print(shown.encode(encoding, "replace").decode(encoding), end="", flush=True)
    finally:
        print(flush=True)
    return "".join(whole)


def _user_lines() -> Iterator[str]:
    is_typed = sys.stdin.isatty() and sys.stdout.isatty()
    if is_typed:
        with suppress(ImportError):
            import_module("readline")  # `input` then has editing and a history.
        print("Ctrl-C stops an answer, and Ctrl-D ends the chat.", file=sys.stderr)
    with suppress(EOFError):
        while True:
            if (line := input("> " if is_typed else "")).strip():
                yield line
    if is_typed:
        print()


def _converse(chat: Callable[..., Iterator[str]], messages: list[dict[str, str]]) -> None:
    """At a terminal, a turn that is refused or interrupted is left out, and the chat goes on."""
    for line in _user_lines():
        asked = [*messages, {"role": "user", "content": line}]
        try:
            messages = [*asked, {"role": "assistant", "content": _show(chat(asked))}]
        except (InputError, KeyboardInterrupt) as error:
            if not sys.stdin.isatty():
                raise
            if isinstance(error, InputError):
                print(f"plait: error: {error}", file=sys.stderr)


def main(arguments: Sequence[str]) -> None:
    request = _parse(arguments)
    generator = Generator(
        request.folder,
        request.target,
        file=request.file,
        threads=request.threads,
        precision=request.precision,
        exact=request.exact,
        cache=not request.no_cache,
    )
    method = generator.complete if request.raw else generator.chat
    answer = partial(method, max_new_tokens=request.max_new_tokens, **request.sampling)
    opening = [] if request.system is None else [{"role": "system", "content": request.system}]
    if request.prompt is not None:
        prompt = sys.stdin.read() if request.prompt == "-" else request.prompt
        _show(answer([*opening, {"role": "user", "content": prompt}] if opening else prompt))
    elif generator.has_chat_template:
        _converse(answer, opening)
    else:
        raise InputError("the model has no chat template; give a PROMPT for it to continue")
