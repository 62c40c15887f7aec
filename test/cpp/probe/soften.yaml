format: 1
stages:
  - {op: box, size: 3}
  - {op: threshold, value: 100, type: tozero}
