"""Whole tasks on real input. Each side does one by itself, on its own caches and states."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnxruntime

from bench.models import model_path, samples
from bench.models.feeds import Feeds, Run
from bench.models.workloads import AUDIO_TOLERANCE, TOLERANCE

NEW_TOKENS = 32
GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Task:
    """`perform` runs a model as often as it needs, and returns all that is to be compared."""

    perform: Callable[[Run], Feeds]
    in_words: Callable[[Feeds], str] = lambda _: ""
    tolerance: float = TOLERANCE


def _each(*calls: Feeds) -> Callable[[Run], Feeds]:
    return lambda run: {
        f"{name} of call {number}": output
        for number, feeds in enumerate(calls)
        for name, output in run(feeds).items()
    }


def _tokens_in_words(repository: str) -> Callable[[Feeds], str]:
    return lambda results: json.dumps(samples.tokenizer(repository).decode(results["tokens"]))


def generation(repository: str, cache_shape: tuple[int, int, int], text: str | None = None) -> Task:
    """Continues the prompt greedily, or else is fed `text` token by token."""
    layers, heads, head_size = cache_shape
    parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    encode = samples.tokenizer(repository).encode
    prompt = encode(samples.PROMPT).ids
    forced = encode(text).ids if text else None

    def perform(run: Run) -> Feeds:
        empty = np.zeros((1, heads, 0, head_size), np.float32)
        cache = {f"past_key_values.{part}": empty for part in parts}
        results: Feeds = {}
        tokens: list[int] = []
        for step in range(NEW_TOKENS):
            ids = np.array([tokens[-1:] or prompt], np.int64)
            mask = np.ones((1, len(prompt) + step), np.int64)
            outputs = run({"input_ids": ids, "attention_mask": mask, **cache})
            cache = {f"past_key_values.{part}": outputs[f"present.{part}"] for part in parts}
            results[f"logits of step {step}"] = outputs["logits"]
            tokens.append(forced[step] if forced else int(outputs["logits"][0, -1].argmax()))
        return results if forced else {"tokens": np.array(tokens), **results, **cache}

    return Task(perform) if forced else Task(perform, _tokens_in_words(repository))


def whisper_encoder() -> Task:
    return Task(_each({"input_features": samples.spectrogram()}))


def whisper_decoder() -> Task:
    repository = "openai/whisper-tiny"
    encoder = onnxruntime.InferenceSession(model_path("whisper-encoder"))
    [audio] = encoder.run(None, {"input_features": samples.spectrogram()})
    number_of = samples.tokenizer(repository).token_to_id
    opening = ["startoftranscript", "en", "transcribe", "notimestamps"]
    start, end = [number_of(f"<|{word}|>") for word in opening], number_of("<|endoftext|>")

    def perform(run: Run) -> Feeds:
        results: Feeds = {}
        tokens = list(start)
        while tokens[-1] != end and len(results) < NEW_TOKENS:
            feeds = {"input_ids": np.array([tokens], np.int64), "encoder_hidden_states": audio}
            logits = results[f"logits of step {len(results)}"] = run(feeds)["logits"]
            tokens.append(int(logits[0, -1].argmax()))
        return {"tokens": np.array(tokens), **results}

    return Task(perform, _tokens_in_words(repository))


def voice() -> Task:
    return Task(_each(samples.utterance()), tolerance=AUDIO_TOLERANCE)


def _speech_frames() -> samples.Floats:
    """Silero's: 512 samples each, behind the last 64 of the one before."""
    sound = np.pad(samples.speech(), (64, 0))
    return np.lib.stride_tricks.sliding_window_view(sound, 64 + 512)[::512].copy()


def _speech_in_words(results: Feeds) -> str:
    is_speech = results["speech_probs"] > 0.5
    return f"speech in {is_speech.sum()} of {is_speech.size} frames"


def voice_activity() -> Task:
    frames, rate = _speech_frames(), np.array(samples.SPEECH_RATE, np.int64)

    def perform(run: Run) -> Feeds:
        state = np.zeros((2, 1, 128), np.float32)
        chances = []
        for frame in frames:
            chance, state = run({"input": frame[None], "state": state, "sr": rate}).values()
            chances.append(chance)
        return {"speech_probs": np.concatenate(chances), "state": state}

    return Task(perform, _speech_in_words)


def voice_activity_at_once() -> Task:
    zeros = np.zeros((1, 1, 128), np.float32)
    feeds = {"input": _speech_frames(), "h": zeros, "c": zeros}
    return Task(lambda run: run(feeds), _speech_in_words)


def text_detection() -> Task:
    pages = [samples.page(samples.SENTENCES, 480, 736, 20), samples.page(["Exit"], 96, 160, 40)]
    return Task(_each(*({"x": page} for page in pages)))


def text_orientation() -> Task:
    upright = np.concatenate([samples.page([line], 48, 192, 30) for line in samples.SENTENCES[:3]])
    return Task(_each({"x": np.concatenate([upright, upright[:, :, ::-1, ::-1]])}))


def text_recognition() -> Task:
    metadata = onnxruntime.InferenceSession(model_path("ocr-read")).get_modelmeta()
    alphabet = ["", *metadata.custom_metadata_map["character"].splitlines(), " "]
    lines = [
        samples.page([samples.SENTENCES[n]], 48, width, 30) for n, width in [(3, 560), (6, 384)]
    ]

    def in_words(results: Feeds) -> str:
        best = next(iter(results.values()))[0].argmax(-1)
        return json.dumps("".join(alphabet[n] for n in best[np.diff(best, prepend=0) != 0]))

    return Task(_each(*({"x": line} for line in lines)), in_words)


def padded_sentences() -> Task:
    batches = [samples.SENTENCES[:8], samples.SENTENCES[6:7]]
    return Task(_each(*map(samples.minilm_batch, batches)))


def single_sentences() -> Task:
    """Without padding, whose mask of huge numbers a static quantizer has no scale for."""
    return Task(_each(*(samples.minilm_batch([line]) for line in samples.SENTENCES[:8])))


def pictures() -> Task:
    return Task(_each(*map(samples.picture, range(8))))


_smollm2 = partial(generation, SMOLLM2, (30, 3, 64))
_INT8 = ["dynamic", "qdq", "qoperator"]

# By the name of the model.
FLOAT_TASKS: dict[str, Callable[[], Task]] = {
    "gpt2": partial(generation, GPT2, (12, 12, 64)),
    "smollm2": _smollm2,
    "whisper-encoder": whisper_encoder,
    "whisper-decoder": whisper_decoder,
    "piper": voice,
    "silero": voice_activity,
    "silero-op15": voice_activity,
    "silero-sequence": voice_activity_at_once,
    "ocr-detect": text_detection,
    "ocr-orient": text_orientation,
    "ocr-read": text_recognition,
    "minilm+optimized": padded_sentences,
}
QUANTIZED_TASKS: dict[str, Callable[[], Task]] = {
    **{f"minilm+{tool}": single_sentences for tool in _INT8},
    **{f"resnet50+{tool}": pictures for tool in _INT8},
    # On given text, so that its logits stay comparable with those of the f32 model.
    "smollm2+4bit": partial(_smollm2, " " + " ".join(samples.SENTENCES[1:5])),
}
