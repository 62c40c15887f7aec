format: 1
kernels:
  - name: blend
    file: kernels/blend.cl
    check:
      - arguments: {first: {shape: 1000}, second: {shape: 1000}, out: {shape: 1000}, weight: 64}
        global_size: 1000
