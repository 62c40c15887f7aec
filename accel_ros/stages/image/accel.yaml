format: 1
kernels:
  - name: contrast
    file: contrast.cl
    entry: limited_curves
    check: [{call: "accel_ros.stages.image.checks:contrast"}]
  - name: canny
    file: canny.cl
    entry: flood_band
    check:  # the GPU's union-find forest races on purpose
      - {call: "accel_ros.stages.image.checks:flood"}
      - {call: "accel_ros.stages.image.checks:forest", known_race: true}
  - name: turn
    file: turn.cl
    entry: turn_band
    check: [{call: "accel_ros.stages.image.checks:turns"}]
