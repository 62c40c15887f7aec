format: 1
name: jetson
description: NVIDIA Jetson Orin and later, through the CUDA driver
backend: cuda
devices: [cuda]
targets: [sm_87]  # Orin; the driver translates PTX for Thor
settings:
  ptx_version: "8.2"  # JetPack 6.0 has CUDA 12.2
