format: 1
name: cpu
description: This machine's processor, through its OpenCL driver
backend: driver
devices: [cpu]
