"""How much of the guarded work takes the plain form, on photographs, sentences and speech."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

from bench.models import model_path, samples
from bench.models.feeds import Feeds
from bench.models.workloads import WORKLOADS
from bench.report import print_row


def _photographs(name: str) -> list[Feeds]:
    return [{name: samples.photograph(one)} for one in samples.PHOTOGRAPHS]


def _sentences() -> list[Feeds]:
    return [samples.minilm_batch(samples.SENTENCES)]


def _prompt() -> list[Feeds]:
    tokenizer = samples.tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    ids = np.array([tokenizer.encode(" ".join(samples.SENTENCES)).ids], np.int64)
    empty_cache = WORKLOADS["smollm2-prefill"].inputs(np.random.default_rng(0))
    return [empty_cache | {"input_ids": ids, "attention_mask": np.ones_like(ids)}]


INPUTS: dict[str, Callable[[], list[Feeds]]] = {
    **dict.fromkeys(["resnet18", "resnet50"], partial(_photographs, "image")),
    "vit": partial(_photographs, "pixel_values"),
    "minilm": _sentences,
    "bert": _sentences,
    "smollm2": _prompt,
    "whisper-encoder": lambda: [{"input_features": samples.spectrogram()}],
}


def main() -> None:
    import plait

    argparse.ArgumentParser("python -m bench.speed.shortcuts", description=__doc__).parse_args()
    print_row(["Model", "Inputs", "Plain form", "On the worst input"])
    print_row(["---"] * 4)
    for name, inputs in INPUTS.items():
        reports = [plait.report(model_path(name), feeds, profile=True) for feeds in inputs()]
        plain, guarded = (
            np.array([sum(kernel[key] for kernel in one.data["kernels"]) for one in reports])
            for key in ("plain_terms", "guarded_terms")
        )
        shares = [plain.sum() / guarded.sum(), (plain / guarded).max()]
        print_row([f"`{name}`", str(len(reports)), *(f"{share:.3%}" for share in shares)])


if __name__ == "__main__":
    main()
