format: 1
name: nvidia
description: NVIDIA GPUs from Pascal on, as PTX
backend: ptx
devices: [NVIDIA CUDA]
targets: [sm_61]  # the driver translates PTX for any later GPU
