"""Says what is in a picture, with ResNet-50."""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import plait
from bench.models import model_path

# ImageNet's, for each of red, green and blue.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sample_photograph() -> Path:
    import matplotlib

    return Path(matplotlib.get_data_path()) / "sample_data/grace_hopper.jpg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="default: Matplotlib's portrait")
    picture = parser.parse_args().picture or sample_photograph()

    # The first time, this exports timm's resnet50.a1_in1k to ONNX.
    program = plait.compile(model_path("resnet50"))
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    labels = json.loads(config.read_text())["id2label"]

    square = ImageOps.fit(Image.open(picture).convert("RGB"), (224, 224))
    pixels = (np.asarray(square) / 255 - MEAN) / DEVIATION
    [logits] = program(pixels.transpose(2, 0, 1)[None].astype(np.float32))

    odds = np.exp(logits - logits.max())
    print(picture.name)
    for best in np.argsort(-odds)[:3]:
        print(f"{odds[best] / odds.sum():6.1%}  {labels[str(best)]}")


if __name__ == "__main__":
    main()
