"""Names what is in photos, with ResNet-18 as the last stage of a pipeline.

It needs `pip install onnx onnxruntime huggingface_hub safetensors opencv-python-headless`.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import yaml
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from accel_ros import AccelError, Pipeline, Runtime
from accel_ros.bench import graphs
from accel_ros.formats import images

PIPELINE = Path(__file__).with_name("pipeline.yaml")


def prepared(runtime: Runtime, photos: list[Path]) -> list[np.ndarray]:
    """What the network sees of each photo."""
    prepare = Pipeline.of(yaml.safe_load(PIPELINE.read_text())["stages"][:-1]).compile(runtime)
    return [prepare(frame.pixels, encoding=frame.encoding) for frame in map(images.read, photos)]


def export(folder: Path, calibration: list[np.ndarray]) -> Path:
    """Writes the model, in int8 if there are images to calibrate on, and returns its pipeline file."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    model = graphs.resnet18(weights, folder / "resnet18.onnx")
    if calibration:
        graphs.quantise(model, model, calibration)
    return Path(shutil.copy(PIPELINE, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--int8", action="store_true", help="quantise the model, calibrating on the photos")
    parser.add_argument("--device")
    parser.add_argument("--folder", type=Path, default=Path("out/resnet18"), help="where the model goes")
    args = parser.parse_args()

    runtime = Runtime(args.device)
    pipeline = export(args.folder, prepared(runtime, args.photos) if args.int8 else [])
    classify = Pipeline.load(pipeline).compile(runtime)
    # timm's files have no names for ImageNet's classes.
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    for photo in args.photos:
        frame = images.read(photo)
        logits = classify(frame.pixels, encoding=frame.encoding)[0]
        confidence = 1 / np.exp(logits - logits.max()).sum()
        print(f"{photo.name}: {names[str(logits.argmax())]} ({confidence:.0%})")


if __name__ == "__main__":
    try:
        main()
    except AccelError as error:
        raise SystemExit(f"error: {error}") from None
