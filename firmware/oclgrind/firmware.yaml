format: 1
name: oclgrind
description: The Oclgrind simulator
backend: driver
devices: [oclgrind]
