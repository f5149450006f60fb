"""`plait generate`."""

import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from generate import folders
from plait.generate import _command
from support.processes import PACKAGE

README = Path(__file__).parents[3] / "README.md"
SHORT = {"max_new_tokens": 12}


def in_a_process(*arguments, folder):
    line = [sys.executable, "-m", "plait", *arguments]
    settings = os.environ | {"PYTHONPATH": str(PACKAGE.parent), "PYTHONUTF8": "1"}
    return subprocess.run(line, cwd=folder, env=settings, capture_output=True, check=False)


@pytest.fixture
def generate(generator, monkeypatch, capsys):
    """Runs the command on the shared generator, and returns what it printed."""
    monkeypatch.setattr(_command, "Generator", lambda *_, **__: generator)

    def run(*arguments, typed="", at_terminal=False):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: at_terminal)
        _command.main(["folder", "--max-new-tokens=12", *arguments])
        return capsys.readouterr()

    return run


def test_the_readmes_command_answers(generator, tmp_path):
    [line] = re.findall(r'^plait (generate .*")', README.read_text(), re.MULTILINE)
    _, folder, prompt = arguments = shlex.split(line)
    folders.genai(tmp_path / folder)
    result = in_a_process(*arguments, folder=tmp_path)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.decode() == "".join(generator.chat(prompt)) + "\n" != "\n"


def test_an_error_is_a_message_and_a_status(tmp_path):
    result = in_a_process("generate", ".", "Hello", folder=tmp_path)
    assert (result.returncode, result.stdout) == (1, b"")
    assert result.stderr.startswith(b'plait: error: "." has no ONNX decoder')


def test_the_options_reach_the_generator(generate, generator):
    sampling = {"temperature": 3, "top_k": 20, "top_p": 0.9, "seed": 4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in sampling.items()]
    assert generate(*flags, "Hi").out == "".join(generator.chat("Hi", **SHORT, **sampling)) + "\n"
    assert (
        generate("-", "--raw", typed="Hi").out == "".join(generator.complete("Hi", **SHORT)) + "\n"
    )


def test_without_a_prompt_each_line_is_a_turn(generate, generator):
    messages, expected = [{"role": "system", "content": "Be brief"}], ""
    for line in ("Hi", "Why?"):
        messages.append({"role": "user", "content": line})
        messages.append(
            {"role": "assistant", "content": "".join(generator.chat(messages, **SHORT))}
        )
        expected += messages[-1]["content"] + "\n"
    assert generate("--system", "Be brief", typed="Hi\n\nWhy?\n").out == expected


def test_at_a_terminal_a_chat_survives_a_message_that_is_too_long(generate):
    printed = generate(typed="a" * folders.CONTEXT + "\nHi\n", at_terminal=True)
    assert "shorten it" in printed.err
    assert printed.out == generate("Hi").out


def test_a_terminal_gets_no_control_codes_from_the_model(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert _command._show(["a\x1b[2J", "\r\tb\x9b\n"]) == "a\x1b[2J\r\tb\x9b\n"
    assert capsys.readouterr().out == "a[2J\tb\n\n"


@pytest.mark.parametrize("flag", ["--top-p=2", "--max-new-tokens=-1", "--raw"])
def test_a_malformed_line_is_refused(generate, flag):
    with pytest.raises(SystemExit, match="2"):
        generate(flag)
