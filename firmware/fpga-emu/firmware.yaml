format: 1
name: fpga-emu
description: Intel's FPGA emulator
backend: driver
devices: [FPGA Emulation]
