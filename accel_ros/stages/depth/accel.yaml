format: 1
kernels:
  - name: registration
    file: registration.cl
    entry: draw
    check: [{call: "accel_ros.stages.depth.checks:both_schedules"}]
