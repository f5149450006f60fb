"""Chat templates, and text as it streams."""

import sys

import pytest
from tokenizers import Tokenizer, decoders, models

import plait
from generate import folders
from plait.generate import Generator, _template, _text
from plait.generate._folder import open_folder

BYTES = folders.byte_tokenizer()
HELLO = [{"role": "user", "content": "<Héllo>"}]


def tokenizer_in(folder, native):
    return _text.Tokenizer(open_folder(folders.write(folder, {"tokenizer.json": native.to_str()})))


def rendered(folder, files, messages=HELLO):
    return _template.template_of(open_folder(folders.write(folder, files))).render(messages)


def test_a_chat_is_the_text_of_the_tokens_after_its_template(generator):
    prompt = BYTES.encode("<s>user: <Héllo><end>assistant: ").ids
    options = {"max_new_tokens": 40, "temperature": 1, "seed": 5, "stop_at_end": False}
    expected = BYTES.decode(list(generator.tokens(prompt, **options))).rstrip("\ufffd")
    assert len(expected) > 20
    for messages in ("<Héllo>", HELLO):
        assert "".join(generator.chat(messages, **options)) == expected
    assert "".join(generator.complete(BYTES.decode(prompt, False), **options)) == expected


def test_a_later_turn_reads_only_the_new_message(generator, runs):
    first = [{"role": "user", "content": "Something long. " * 9}]
    list(generator.chat(first, max_new_tokens=1))
    runs.clear()
    later = [*first, {"role": "assistant", "content": "Yes"}, {"role": "user", "content": "Why?"}]
    list(generator.chat(later, max_new_tokens=1))
    [(inputs, _)] = runs
    assert inputs["input_ids"].tolist() == [BYTES.encode("Yes<end>user: Why?<end>assistant: ").ids]


def test_a_character_is_never_split(tmp_path):
    tokenizer, tokens = tokenizer_in(tmp_path, BYTES), BYTES.encode("é<s>漢 🙂").ids
    assert list(tokenizer.stream(tokens, [])) == ["é", "漢", " ", "🙂"]
    assert list(tokenizer.stream(tokens[:-1], [])) == ["é", "漢", " "]
    assert list(tokenizer.stream(tokens[1:2] + tokens[-5:], [])) == ["\ufffd ", "🙂"]


def test_spaces_that_belong_to_words_are_kept(tmp_path):
    pieces = ["▁a", "▁b", "<0xC3>", "<0xA9>"]
    native = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, []))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    native.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    tokenizer = tokenizer_in(tmp_path, native)
    assert list(tokenizer.stream([0, 1, 2, 3, 2, 3, 0], [])) == ["a", " b", "é", "é", " a"]
    assert list(tokenizer.stream([1], before=[0])) == [" b"]


def test_a_tokenizer_does_not_cut_or_pad_the_prompt(tmp_path):
    native = folders.byte_tokenizer()
    native.enable_truncation(2)
    native.enable_padding(length=9)
    assert len(tokenizer_in(tmp_path, native).encode("four", is_templated=False)) == 4


@pytest.mark.parametrize(
    "files",
    [
        {"chat_template.jinja": "{{ 'it' }}", "tokenizer_config.json": {"chat_template": "old"}},
        {"tokenizer_config.json": {"chat_template": "it"}},
        {"chat_template.json": {"chat_template": "it"}},
        {
            "tokenizer_config.json": {
                "chat_template": [
                    {"name": "tool_use", "template": "other"},
                    {"name": "default", "template": "it"},
                ]
            }
        },
    ],
)
def test_a_template_is_found_wherever_transformers_keeps_one(files, tmp_path):
    assert rendered(tmp_path, files) == "it"


def test_a_template_has_what_transformers_gives_it(tmp_path):
    template = """  {% for m in messages %}
{% generation %}{{ m.content | tojson }}{%- endgeneration %}{% break %}{% endfor %}
{{ strftime_now("%%") }}{{ pad_token }}"""
    files = {"chat_template.jinja": template, "special_tokens_map.json": {"pad_token": "_"}}
    assert rendered(tmp_path, files, HELLO * 2) == '"<Héllo>"%_'


@pytest.mark.parametrize(
    ("template", "error", "message"),
    [
        ("{{ raise_exception('No users') }}", plait.InputError, "refuses these messages: No users"),
        ("{% if %}", plait.ModelError, 'chat_template.jinja" is not valid'),
        ("{{ 1 / 0 }}", plait.ModelError, "fails on these messages: division by zero"),
        ("{{ raise_exception.__globals__.keys() }}", plait.ModelError, "unsafe"),
        ("{{ messages[0].clear() }}", plait.ModelError, "unsafe"),
    ],
)
def test_a_template_can_only_write_text_or_fail(template, error, message, tmp_path):
    with pytest.raises(error, match=message):
        rendered(tmp_path, {"chat_template.jinja": template})


@pytest.mark.parametrize("messages", [[], ["Hello"], HELLO[0], None, "\udcff"])
def test_what_is_no_chat_is_refused(generator, messages):
    with pytest.raises(plait.InputError, match=r"a list of messages|not valid Unicode"):
        generator.chat(messages)


def test_a_model_without_a_template_continues_a_string(generator, tmp_path):
    base = Generator(folders.write(folders.genai(tmp_path), {"chat_template.jinja": None}))
    assert generator.has_chat_template and not base.has_chat_template
    expected = list(generator.complete("Once", max_new_tokens=20))
    assert list(base.chat("Once", max_new_tokens=20)) == expected != []
    with pytest.raises(plait.InputError, match="has no chat template"):
        base.chat(HELLO)


def test_tokens_need_neither_a_tokenizer_nor_the_extra(tmp_path, monkeypatch):
    generator = Generator(folders.write(folders.genai(tmp_path), {"tokenizer.json": None}))
    with pytest.raises(plait.ModelError, match=r'no ".*/tokenizer.json"; copy it'):
        generator.chat("Hello")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(plait.Error, match="pip install tokenizers"):
        generator.chat("Hello")
    assert len(list(generator.tokens([1], max_new_tokens=2, stop_at_end=False))) == 2
