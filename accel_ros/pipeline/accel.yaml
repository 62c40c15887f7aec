format: 1
kernels:
  - name: interpret
    file: interpret.cl
    defines: {LANES: 1}
    check: [{call: "accel_ros.pipeline.tools.checks:narrow"}]
  - name: interpret_wide
    file: interpret.cl
    entry: interpret
    defines: {LANES: 128}
    check: [{call: "accel_ros.pipeline.tools.checks:wide"}]
