format: 1
kernels:
  - name: reductions
    file: reductions.cl
    entry: fill_bins
    check: [{call: "accel_ros.pipeline.tools.reduction_checks:both_schedules", tolerance: 1e-3}]
