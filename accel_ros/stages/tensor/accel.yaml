format: 1
kernels:  # each of the first four has the entry points of window.h too
  - name: tensor_cpu_float
    file: cpu.cl
    entry: convolve
    defines: {QUANTISED: 0}
    check: [{call: "accel_ros.stages.tensor.checks:cpu_float"}]
  - name: tensor_cpu_int8
    file: cpu.cl
    entry: convolve
    defines: {QUANTISED: 1}
    check: [{call: "accel_ros.stages.tensor.checks:cpu_int8"}]
  - name: tensor_gpu_float
    file: gpu.cl
    entry: convolve
    defines: {QUANTISED: 0}
    check: [{call: "accel_ros.stages.tensor.checks:gpu_float"}]
  - name: tensor_gpu_int8
    file: gpu.cl
    entry: convolve
    defines: {QUANTISED: 1}
    check: [{call: "accel_ros.stages.tensor.checks:gpu_int8"}]
  - name: tensor_around
    file: around.cl
    entry: rearrange
    check: [{call: "accel_ros.stages.tensor.checks:around", tolerance: 1e-3}]
