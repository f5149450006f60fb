"""Finding the decoder, here or on Hugging Face, and what is said when there is none."""

from types import SimpleNamespace

import huggingface_hub
import pytest

import plait
from generate import folders
from plait.generate import Generator
from plait.generate._folder import open_folder
from plait.generate._layout import layout_of
from support.graphs import build


def config_with(**decoder):
    config = folders.genai_config()
    config["model"]["decoder"] |= decoder
    return {"genai_config.json": config, "model.onnx": ""}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": {}}, r"no ONNX decoder(.|\n)*onnxruntime_genai.models.builder -i /.* -o"),
        ({"genai_config.json": folders.genai_config()}, "no ONNX decoder. To export one"),
        ({"a.onnx": "", "onnx/b.onnx": ""}, 'choose with --file .*"a.onnx", "onnx/b.onnx"'),
        ({"cpu/int4/genai_config.json": {}}, 'give one of its folders: ".*/cpu/int4"'),
        ({"config.json": "{"}, 'config.json" is not JSON'),
        ({"config.json": [1]}, r"must hold an object, but holds \[1\]"),
        ({"config.json": {"is_encoder_decoder": True}}, "only a decoder alone"),
        (config_with(head_size="64"), "\"head_size\" must be int, but is '64'"),
        (config_with(head_size=0), '"head_size" must be 1 or more'),
        (config_with(filename="../model.onnx"), 'no ONNX decoder "../model.onnx"; it has "model'),
        (config_with(sliding_window={"window_size": 8}), "export it again with `-e cpu`"),
        (
            {"model.onnx": "", "generation_config.json": {"do_sample": True, "top_p": 7}},
            'generation_config.json": top_p must be',
        ),
        ({"model.onnx": build("float[n] x", "y = Neg(x)")}, 'no ONNX decoder: .* from "x" to "y"'),
        (
            {"model.onnx": build("int64[1, n] input_ids, float[1] x", "logits = Neg(x)", "logits")},
            'neither state nor made from tokens: "x"',
        ),
    ],
)
def test_a_folder_that_will_not_do_says_why(files, message, tmp_path):
    with pytest.raises((plait.ModelError, plait.UnsupportedError), match=message):
        Generator(folders.write(tmp_path, files))


def test_a_size_that_the_folder_does_not_give_can_be_pinned(tmp_path):
    folders.optimum(tmp_path, {"model.onnx": folders.grouped})
    with pytest.raises(plait.UnsupportedError, match=r"kv_cache_dim.*with `dims=`"):
        Generator(tmp_path)
    assert Generator(tmp_path, dims={"kv_cache_dim": 16}).logits([1]).size == folders.VOCABULARY


def test_a_file_can_be_chosen(tmp_path):
    files = {"onnx/model.onnx": "", "onnx/model_q4.onnx": ""}
    folder = open_folder(folders.write(tmp_path, files))
    assert layout_of(folder, None).files == [tmp_path / "onnx/model.onnx"]
    assert layout_of(folder, "./onnx/model_q4.onnx").files == [tmp_path / "onnx/model_q4.onnx"]


def test_only_the_listed_layers_keep_a_window(tmp_path):
    window = {
        "window_size": 8,
        "layers": [1],
        "slide_inputs": False,
        "slide_key_value_cache": False,
    }
    folder = open_folder(folders.write(tmp_path, config_with(sliding_window=window)))
    windows = layout_of(folder, None).windows
    assert windows == {"past_key_values.1.key": 24, "past_key_values.1.value": 24}


class Hub:
    """Stands for Hugging Face, with the one model "owner/name"."""

    def __init__(self, folder):
        self.folder, self.fetched, self.asked, self.is_online = folder, set(), [], True

    def model_info(self, name):
        self.asked.append(name)
        if name != "owner/name" or not self.is_online:
            raise OSError("404")
        names = (str(file.relative_to(self.folder)) for file in self.folder.rglob("*.*"))
        return SimpleNamespace(sha="abc", siblings=[SimpleNamespace(rfilename=n) for n in names])

    def hf_hub_download(self, name, file, revision):
        assert (name, revision) == ("owner/name", "abc")
        self.fetched.add(file)
        return str(self.folder / file)

    def snapshot_download(self, name, local_files_only):
        assert local_files_only
        if name != "owner/name" or not self.fetched:
            raise OSError("not cached")
        return str(self.folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in = Hub(tmp_path / "hub")
    for name in ("model_info", "hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(stand_in, name))
    return stand_in


def test_only_the_files_in_use_are_fetched_and_they_then_serve_offline(hub, generator):
    folders.genai(hub.folder / "cpu")
    others = ["model.safetensors", "cpu/other.onnx", "cpu/other.onnx_data", "gpu/model.onnx"]
    folders.write(hub.folder, dict.fromkeys(others, ""))
    expected = list(generator.chat("Hello", max_new_tokens=9))
    assert list(Generator("owner/name/cpu").chat("Hello", max_new_tokens=9)) == expected
    assert "cpu/model.onnx_data" in hub.fetched and hub.fetched.isdisjoint(others)
    hub.is_online = False
    assert list(Generator("owner/name/cpu").chat("Hello", max_new_tokens=9)) == expected


def test_a_checkpoint_is_not_fetched_but_named_in_the_command_that_exports_it(hub):
    folders.write(hub.folder, {"model.safetensors": ""})
    with pytest.raises(plait.ModelError, match="builder -m owner/name -o"):
        Generator("owner/name")
    assert not hub.fetched
    with pytest.raises(plait.ModelError, match=r"no folder here, .* Hugging Face: 404"):
        Generator("owner/other")


@pytest.mark.parametrize(
    "name", ["absent", "./owner/name", "here/absent", "/absent/name", "a/../b"]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, name, tmp_path):
    (tmp_path / "here").mkdir()
    with pytest.raises(plait.ModelError, match="there is no folder"):
        Generator(name)
    assert not hub.asked
