format: 1
kernels:
  - {name: vadd, file: kernels/vadd.cl, implements: vector_add/vadd, only: [acme]}
