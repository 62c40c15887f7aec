format: 1
name: intel-gpu
description: Intel GPUs, as zebin
backend: ocloc
devices: [Intel(R) OpenCL Graphics, Intel(R) OpenCL HD Graphics]
targets: [dg2]
