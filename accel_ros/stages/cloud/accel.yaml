format: 1
kernels:
  - name: cloud
    file: cloud.cl
    entry: transform
    check:
      - {call: "accel_ros.stages.cloud.checks:every_filter", tolerance: 1e-5}
      - {call: "accel_ros.stages.cloud.checks:filters_on_a_cpu", tolerance: 1e-5}
  - name: deskew
    file: deskew.cl
    check:
      - {call: "accel_ros.stages.cloud.checks:absolute_times", tolerance: 1e-4}
  - name: cloud_radius
    file: radius.cl
    entry: mark_neighbours
    check:
      - {call: "accel_ros.stages.cloud.checks:neighbours"}
  - name: cloud_ground
    file: ground.cl
    entry: mark_ground
    check:
      - {call: "accel_ros.stages.cloud.checks:ground"}
  - name: cloud_scan
    file: scan.cl
    entry: bin_points
    check:
      - {call: "accel_ros.stages.cloud.checks:scan", tolerance: 1e-4}
