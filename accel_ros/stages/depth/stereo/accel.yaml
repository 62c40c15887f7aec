format: 1
kernels:  # every case ends in speckles.cl, whose union-find forest races on purpose
  - name: stereo_sgm_cpu
    file: sgm_cpu.cl
    entry: down_and_up
    check: [{call: "accel_ros.stages.depth.stereo.checks:sgm_cpu", known_race: true}]
  - name: stereo_block_cpu
    file: block_cpu.cl
    entry: match_blocks
    check: [{call: "accel_ros.stages.depth.stereo.checks:block_cpu", known_race: true}]
  - name: stereo_sgm_gpu
    file: sgm_gpu.cl
    entry: choose
    check: [{call: "accel_ros.stages.depth.stereo.checks:sgm_gpu", known_race: true}]
  - name: stereo_block_gpu
    file: block_gpu.cl
    entry: match_blocks
    check: [{call: "accel_ros.stages.depth.stereo.checks:block_gpu", known_race: true}]
  - name: stereo_speckles
    file: speckles.cl
    entry: write_disparities
    check: [{call: "accel_ros.stages.depth.stereo.checks:block_gpu", known_race: true}]
