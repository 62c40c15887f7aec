"""Exports DETR, a detector of COCO's classes, to ONNX, and writes a pipeline that runs it.

pip install torch transformers onnx pillow
"""

import argparse
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

REPOSITORY = "facebook/detr-resnet-50"
PIPELINE = """format: 1
stages:
  - {{op: convert, to: rgb8}}
  - {{op: resize, width: {width}, height: {height}, interpolation: area}}
  - {{op: normalise, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}}
  - {{op: network, model: detr.onnx}}
  - {{op: detections, layout: detr, threshold: 0.7}}
outputs: [detections]
"""


def pretrained() -> DetrForObjectDetection:
    """With transformers' own ResNet-50 in place of timm's, which would need torchvision too."""
    settings = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    backbone = ResNetConfig(out_features=["stage4"])
    config = DetrConfig(backbone_config=backbone, id2label=settings["id2label"])
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    with TemporaryDirectory() as folder:
        renamed = {_renamed(name): values for name, values in weights.items()}
        save_file(renamed, Path(folder, "model.safetensors"), {"format": "pt"})
        model, report = DetrForObjectDetection.from_pretrained(
            folder, config=config, output_loading_info=True
        )
    if report["missing_keys"]:
        raise SystemExit(f"this transformers wants other weights: {sorted(report['missing_keys'])[:3]}")
    return model.eval()


def _renamed(name: str) -> str:
    parts = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}
    name = re.sub(r"model\.(conv|bn)1\.", lambda m: f"model.embedder.embedder.{parts[m[1]]}.", name)
    name = re.sub(r"model\.layer(\d)\.", lambda m: f"model.encoder.stages.{int(m[1]) - 1}.layers.", name)
    name = re.sub(r"\.(conv|bn)(\d)\.", lambda m: f".layer.{int(m[2]) - 1}.{parts[m[1]]}.", name)
    return re.sub(r"\.downsample\.(\d)\.", lambda m: f".shortcut.{parts[m[1]]}.", name)


class _TwoOutputs(torch.nn.Module):
    def __init__(self, model: DetrForObjectDetection) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


def export(model: DetrForObjectDetection, folder: Path, width: int, height: int) -> Path:
    """Returns the pipeline's file."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "detr.onnx"
    names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(
        _TwoOutputs(model).eval(), (torch.zeros(1, 3, height, width),), path, dynamo=False, **names
    )
    exported = onnx.load(path)
    onnx.helper.set_model_props(exported, {"names": repr(model.config.id2label)})
    onnx.save(exported, path)
    (folder / "detr.yaml").write_text(PIPELINE.format(width=width, height=height))
    return folder / "detr.yaml"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("out/detr"))
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), metavar=("WIDTH", "HEIGHT"))
    args = parser.parse_args()
    print("Wrote", export(pretrained(), args.folder, *args.size))
