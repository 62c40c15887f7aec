format: 1
name: amd
description: AMD GPUs under ROCm, as code objects
backend: amdgpu
devices: [gfx]
targets: [gfx1030, gfx90a]
