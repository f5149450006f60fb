"""Each library as its own documentation uses it, and a process to keep it in.

Nothing here may import onnxruntime, since `plait.ort.install()` has to come first.
"""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, Self

import numpy as np

Task = Callable[[Any], Any]


def rapidocr() -> Task:
    """From a picture to its lines of text, each with its corners and score."""
    from rapidocr import RapidOCR

    # These are its default models. Given their paths, it never turns to a download.
    folder = resources.files("rapidocr") / "models"
    engine = RapidOCR(
        params={
            "Global.log_level": "error",
            "Det.model_path": str(folder / "PP-OCRv6_det_small.onnx"),
            "Cls.model_path": str(folder / "ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
            "Rec.model_path": str(folder / "PP-OCRv6_rec_small.onnx"),
        }
    )

    def read(picture: Any) -> Any:
        result = engine(picture)
        return list(result.txts), result.boxes, np.array(result.scores)

    return read


def silero_vad() -> Task:
    """From sound at 16 kHz to the first and last sample of each stretch of speech."""
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    return lambda sound: get_speech_timestamps(torch.from_numpy(sound), model)


def piper_tts(model: Path, config: Path) -> Task:
    """From text to sound, with the noise off."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(model, config)
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda text: np.concatenate(
        [sentence.audio_float_array for sentence in voice.synthesize(text, quiet)]
    )


def optimum_t5(folder: Path) -> Task:
    """From sentences and a number of beams to the tokens of each one's translation."""
    from optimum.onnxruntime import ORTModelForSeq2SeqLM
    from transformers import AutoTokenizer

    model = ORTModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def translate(given: tuple[list[str], int]) -> Any:
        sentences, beams = given
        prompts = [f"translate English to German: {sentence}" for sentence in sentences]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        return model.generate(**inputs, num_beams=beams, max_new_tokens=64).tolist()

    return translate


def optimum_whisper(folder: Path) -> Task:
    """From sounds at 16 kHz and a number of beams to the tokens of each one's words."""
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder)
    processor = AutoProcessor.from_pretrained(folder)

    def transcribe(given: tuple[list[Any], int]) -> Any:
        sounds, beams = given
        inputs = processor(sounds, sampling_rate=16000, return_tensors="pt")
        return model.generate(**inputs, num_beams=beams).tolist()

    return transcribe


def sentence_transformers(folder: Path) -> Task:
    """From sentences to their embeddings."""
    from sentence_transformers import SentenceTransformer

    encode: Task = SentenceTransformer(str(folder), backend="onnx").encode
    return encode


def insightface(finder: Path, embedder: Path) -> Task:
    """From a picture to its four largest faces' boxes and marks, and two places' embeddings."""
    from insightface.app.common import Face
    from insightface.model_zoo import get_model
    from insightface.utils.face_align import arcface_dst

    warnings.filterwarnings("ignore", category=FutureWarning, module="insightface")
    detector, recognizer = get_model(str(finder)), get_model(str(embedder))
    detector.prepare(ctx_id=-1, input_size=(640, 640))
    recognizer.prepare(ctx_id=-1)

    def describe(picture: Any) -> Any:
        boxes, marks = detector.detect(picture, max_num=4, metric="max")
        # Not at those marks: the least change in them would round a crop's pixels otherwise.
        embeddings = [recognizer.get(picture, Face(kps=arcface_dst * scale)) for scale in (2, 3)]
        return boxes, marks, np.array(embeddings)

    return describe


_task: Task | None = None  # In a library's process.


def _perform(library: Callable[[], Task], on_plait: bool, given: Any) -> Any:
    global _task
    if _task is None:
        if on_plait:
            import plait.ort

            plait.ort.install()
            warnings.simplefilter("error", plait.ort.FallbackWarning)
        _task = library()
    result = _task(given)
    assert sys.modules["onnxruntime"].__name__ == ("plait.ort" if on_plait else "onnxruntime")
    return result


class Process:
    """One library on one of the two runtimes. A call performs its task; the first also loads it."""

    def __init__(self, library: Callable[[], Task], on_plait: bool) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._perform = partial(_perform, library, on_plait)

    def __call__(self, given: Any) -> Any:
        return self._pool.submit(self._perform, given).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
