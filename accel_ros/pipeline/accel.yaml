format: 1
kernels:
  - {name: interpret, file: interpret.cl, defines: {LANES: 1}}
  - {name: interpret_wide, file: interpret.cl, entry: interpret, defines: {LANES: 128}}
