format: 1
name: cuda
description: NVIDIA GPUs from Turing on, through the CUDA driver
backend: cuda
devices: [cuda]
targets: [sm_75]  # the driver translates PTX for any later GPU
settings:
  ptx_version: "8.0"  # drivers from CUDA 12.0 on
