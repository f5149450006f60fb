"""What a folder says of its model, in onnxruntime-genai's layout or in optimum's."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from plait._tensors import quote
from plait.errors import InputError, ModelError, UnsupportedError
from plait.generate._folder import Folder, Settings
from plait.generate._sampling import Sampling, checked

_GENAI = "genai_config.json"
_USUAL_FILES = [
    f"{place}{name}.onnx"
    for place in ("", "onnx/")
    for name in ("model", "decoder_model_merged", "decoder_model")
]
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_MOST_LAYERS = 4096
# Rows beyond its window, with which a cache has to move its contents only now and then.
_SLACK = 16


@dataclass(frozen=True)
class Layout:
    # The decoder; or one that starts a sequence, and one that goes on with it a token at a time.
    files: list[Path]
    context: int | None
    head_size: int | None
    end_tokens: frozenset[int]
    sampling: Sampling
    # Whether a step may write its keys and values into the arrays that hold the earlier ones.
    shares_buffers: bool = False
    # The model's own names for tensors, by their usual ones.
    names: dict[str, str] = field(default_factory=dict)
    # By the name of an input that holds state, that of the output which has its next value.
    successors: dict[str, str] = field(default_factory=dict)
    # By name, the rows of those caches that keep only the latest tokens.
    windows: dict[str, int] = field(default_factory=dict)

    def name_of(self, usual: str) -> str:
        return self.names.get(usual, usual)

    def successor_of(self, name: str) -> str:
        return self.successors.get(name) or re.sub(r"^past(_key_values)?", "present", name)


def layout_of(folder: Folder, file: str | None) -> Layout:
    return _genai(folder, file) if _GENAI in folder.names else _optimum(folder, file)


def _genai(folder: Folder, file: str | None) -> Layout:
    settings = folder.settings(_GENAI)
    model, search = settings.part("model"), settings.part("search")
    decoder = model.part("decoder")
    inputs, outputs = decoder.part("inputs"), decoder.part("outputs")
    names = {key: side.get(key, str) for side in (inputs, outputs) for key in side.values}
    names = {key: name for key, name in names.items() if name}
    # For each kind of state, the patterns of its names before and after a step.
    patterns = [
        (name, names[later])
        for key, name in names.items()
        if key.startswith("past") and (later := key.replace("past", "present", 1)) in names
    ]

    def of_layers(layers: list[int]) -> dict[str, str]:
        return {
            past.replace("%d", str(layer)): present.replace("%d", str(layer))
            for past, present in patterns
            for layer in layers
        }

    window = decoder.part("sliding_window")
    if window.values and any(
        window.get(key, bool) is not False for key in ("slide_key_value_cache", "slide_inputs")
    ):
        raise UnsupportedError(
            f"{settings.place} has the runtime slide the model's inputs, as for an NPU; "
            "export it again with `-e cpu`"
        )
    size = window.count("window_size")
    rows = size and size + max(window.get("cache_slack", int) or 0, _SLACK)
    layers = list(range(min(decoder.count("num_hidden_layers") or 0, _MOST_LAYERS)))
    return Layout(
        files=[_fetched(folder, _chosen(folder, file, decoder.get("filename", str)))],
        context=model.count("context_length") or search.count("max_length"),
        head_size=decoder.count("head_size"),
        end_tokens=frozenset(model.numbers("eos_token_id")),
        sampling=_sampling(search),
        shares_buffers=bool(search.get("past_present_share_buffer", bool)),
        names=names,
        successors=of_layers(layers),
        windows=dict.fromkeys(of_layers(window.numbers("layers") or layers), rows) if rows else {},
    )


def _optimum(folder: Folder, file: str | None) -> Layout:
    whole, generation = folder.settings("config.json"), folder.settings("generation_config.json")
    if whole.get("is_encoder_decoder", bool):
        raise UnsupportedError(
            f"{whole.place} describes an encoder with a decoder; only a decoder alone can generate"
        )
    config = whole.part("text_config") if whole.part("text_config").values else whole
    first = _chosen(folder, file, None)
    later = first.replace("decoder_model", "decoder_with_past_model")
    width = config.count("hidden_size", "n_embd")
    heads = config.count("num_attention_heads", "n_head")
    ends = (settings.numbers("eos_token_id") for settings in (generation, whole, config))
    return Layout(
        files=[_fetched(folder, n) for n in dict.fromkeys([first, later]) if n in folder.names],
        context=config.count(*_CONTEXT_KEYS),
        head_size=config.count("head_dim") or (width // heads if width and heads else None),
        end_tokens=frozenset(next(filter(None, ends), [])),
        sampling=_sampling(generation),
    )


def _sampling(settings: Settings) -> Sampling:
    if not settings.get("do_sample", bool):
        return {"temperature": 0}
    given = {key: settings.values.get(key) for key in ("temperature", "top_k", "top_p")}
    try:
        return checked(given)
    except InputError as error:
        raise ModelError(f"{settings.place}: {error}") from None


def _chosen(folder: Folder, file: str | None, configured: str | None) -> str:
    """The name of the decoder's file."""
    title = quote(folder.title)
    models = [name for name in folder.names if name.endswith(".onnx")]
    listed = ", ".join(map(quote, models))
    if models and (wanted := file or configured):
        if (name := str(PurePosixPath(wanted))) in folder.names:
            return name
        raise ModelError(f"{title} has no ONNX decoder {quote(wanted)}; it has {listed}")
    if usual := [name for name in _USUAL_FILES if name in models]:
        return usual[0]
    if inner := [name.removesuffix(f"/{_GENAI}") for name in folder.names if f"/{_GENAI}" in name]:
        raise ModelError(
            f"{title} has no ONNX decoder of its own; give one of its folders: "
            + ", ".join(map(folder.place, inner))
        )
    if len(models) == 1:
        return models[0]
    if models:
        raise ModelError(f"{title} has several models; choose with --file or `file=`: {listed}")
    source = f"{'-i' if Path(folder.title).is_dir() else '-m'} {shlex.quote(folder.title)}"
    raise ModelError(
        f"{title} has no ONNX decoder. To export one from a Hugging Face checkpoint:\n"
        "  pip install onnxruntime-genai onnx onnx_ir torch transformers\n"
        f"  python -m onnxruntime_genai.models.builder {source} -o FOLDER -p int4 -e cpu"
    )


def _fetched(folder: Folder, name: str) -> Path:
    """With its external data, which exporters name after it."""
    data = re.compile(rf"{re.escape(name.removesuffix('.onnx'))}(\.onnx)?[._]data(_\d+)?")
    for other in filter(data.fullmatch, folder.names):
        folder.path(other)
    return folder.path(name)
