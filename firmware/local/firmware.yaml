format: 1
name: local
description: Every real device of this machine, through its own driver
backend: driver
devices: [auto]
