"""Real input: English text, that text as speech and as pictures, and photographs."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from tokenizers import Tokenizer

from bench.models.cache import cached, hub_file, package_file
from bench.models.feeds import Feeds
from bench.models.originals import ON_THE_HUB, original_path

Floats = NDArray[np.float32]

SENTENCES = [
    "The river rose overnight, and by morning the lower bridge was closed.",
    "Knead the dough until it is smooth, then leave it somewhere warm.",
    "A compiler turns a program into instructions that a machine can run.",
    "Where is the nearest railway station?",
    "The committee will meet again on Thursday to discuss next year's budget.",
    "Owls hunt mostly by ear, and can find a mouse under the snow.",
    "Please keep your receipt.",
    "After three days of rain, the match was abandoned as a draw.",
    "The old lighthouse is now a museum with a small shop and a cafe.",
    "Prices rose more slowly in March than they had in February.",
    "She tuned the violin, nodded to the pianist, and began to play.",
    "Water boils at a lower temperature on top of a mountain.",
    "Turn left at the bakery and follow the canal for half a mile.",
    "Nobody had opened the attic door since the house was sold.",
    "The telescope gathers light with a mirror instead of a lens.",
    "Our flight was delayed, so we missed the last bus into town.",
]
PROMPT = "The most important thing to know about baking bread at home is"
# "The river rose over night, and by morning the lower bridge was closed."
PHONEMES = "ðə ɹˈɪvɚ ɹˈoʊz ˌoʊvɚnˈaɪt, ænd baɪ mˈɔːɹnɪŋ ðə lˈoʊɚ bɹˈɪdʒ wʌz klˈoʊzd."  # noqa: RUF001
SPEECH_RATE = 16000
# From scikit-image's sample data, which credits each.
PHOTOGRAPHS = [
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "hubble_deep_field.jpg",
    "motorcycle_left.png",
    "retina.jpg",
    "rocket.jpg",
]


def tokenizer(repository: str) -> Any:
    loaded = Tokenizer.from_file(str(hub_file(repository, "tokenizer.json")))
    loaded.no_padding()
    return loaded


def minilm_batch(sentences: list[str]) -> Feeds:
    """Padded to the longest."""
    encoder = tokenizer(ON_THE_HUB["minilm"][0])
    encoder.enable_padding()
    encoded = encoder.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(sentence, field) for sentence in encoded], np.int64)
        for name, field in fields.items()
    }


def _voice() -> Any:
    repository, model = ON_THE_HUB["piper"]
    return json.loads(hub_file(repository, f"{model}.json").read_text())


def utterance() -> Feeds:
    """For the Piper voice, with both of its noise scales at zero."""
    numbers = _voice()["phoneme_id_map"]
    ids = [numbers[symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def speech() -> Floats:
    """The utterance at SPEECH_RATE, between two half seconds of silence."""

    def write(path: Path) -> None:
        sound = (
            onnxruntime.InferenceSession(original_path("piper")).run(None, utterance())[0].ravel()
        )
        length = len(sound) * SPEECH_RATE // _voice()["audio"]["sample_rate"]
        resampled = np.fft.irfft(np.fft.rfft(sound), length) * length / len(sound)
        np.save(path, np.pad(resampled, SPEECH_RATE // 2).astype(np.float32))

    sound: Floats = np.load(cached("speech.npy", write))
    return sound


def spectrogram() -> Floats:
    """The speech, as Whisper takes it."""

    def write(path: Path) -> None:
        from transformers import WhisperFeatureExtractor

        features = WhisperFeatureExtractor()(speech(), sampling_rate=SPEECH_RATE)
        np.save(path, np.array(features["input_features"], np.float32))

    features: Floats = np.load(cached("spectrogram.npy", write))
    return features


def page(lines: list[str], height: int, width: int, font_size: int, seed: int = 0) -> Floats:
    """Dark text on tinted paper, as [1, 3, height, width] with values from -1 to 1."""
    rng = np.random.default_rng(seed)
    paper, ink = (tuple(rng.integers(low, low + 96, 3).tolist()) for low in (160, 0))
    image = Image.new("RGB", (width, height), paper)
    ImageDraw.Draw(image).multiline_text(
        (font_size // 4, font_size // 8),
        "\n".join(lines),
        fill=ink,
        font=ImageFont.load_default(font_size),
        spacing=font_size // 2,
    )
    pixels: Floats = np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    return np.ascontiguousarray(pixels)


def picture(number: int) -> Feeds:
    """For an image classifier. Each number gives other words, colours and a size of type."""
    words = SENTENCES[number].split()
    return {"image": page(words, 224, 224, font_size=24 + 8 * (number % 7), seed=number)}


def photograph_as_taken(name: str) -> Any:
    data = package_file("scikit-image==0.26.0", f"skimage/data/{name}")
    return Image.open(io.BytesIO(data)).convert("RGB")


def photograph(name: str) -> Floats:
    """As [1, 3, 224, 224], normalised as for ImageNet."""
    pixels = np.asarray(photograph_as_taken(name).resize((224, 224))) / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)
