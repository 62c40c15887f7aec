format: 1
name: spirv
description: Any device whose driver takes SPIR-V
backend: spirv
schedule: [cpu, gpu]
