format: 1
kernels:
  - name: cloud
    file: cloud.cl
    entry: transform
    check:
      - {call: "accel_ros.stages.cloud.checks:every_filter"}
