format: 1
name: kv260
description: AMD's Kria KV260, through Vitis
backend: vitis
devices: [Xilinx]
targets: [hw]  # a kernel may ask for hw_emu instead
sdk: ${XILINX_VITIS}
settings:
  platform: kv260_custom  # looked up in PLATFORM_REPO_PATHS
timeout: 43200
