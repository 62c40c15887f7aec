format: 1
pipelines:
  - {name: soften, file: soften.yaml, encodings: [mono8]}
