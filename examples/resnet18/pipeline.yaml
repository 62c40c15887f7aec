format: 1
stages:
  - {op: convert, to: rgb8}
  - {op: resize, width: 224, height: 224, interpolation: area}
  - {op: normalise, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - {op: network, model: resnet18.onnx}  # classify.py writes it, beside a copy of this file
