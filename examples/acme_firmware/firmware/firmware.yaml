format: 1
name: acme
description: An example board, which the CPU stands in for
backend: driver
devices: [cpu]
options: [-cl-mad-enable]
files: [board.cfg]
program: [./program.sh, board.cfg]
