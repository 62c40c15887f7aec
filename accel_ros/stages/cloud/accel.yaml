format: 1
kernels:
  - name: cloud
    file: cloud.cl
    entry: transform
    check:
      - {call: "accel_ros.stages.cloud.checks:every_filter"}
  - name: deskew
    file: deskew.cl
    check:
      - {call: "accel_ros.stages.cloud.checks:absolute_times", tolerance: 1e-4}
