format: 1
kernels:
  - name: vadd
    file: kernels/vadd.cl
    check:
      - {arguments: {a: {shape: 1000}, b: {shape: 1000}, sum: {shape: 1000}}, global_size: 1000}
