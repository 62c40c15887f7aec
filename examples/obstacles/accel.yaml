format: 1
pipelines:
  - {name: stereo, file: stereo.yaml, encodings: [rgb8, mono8]}
  - {name: depth, file: depth.yaml, encodings: [16UC1, 32FC1]}
