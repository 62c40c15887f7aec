format: 1
kernels:
  - name: ndt_cpu
    file: cpu.cl
    check:
      - {call: "accel_ros.ndt.checks:cpu_schedule", tolerance: 1e-2}
  - name: ndt_gpu
    file: gpu.cl
    check:
      - {call: "accel_ros.ndt.checks:gpu_schedule", tolerance: 1e-2}
  - name: ndt_contacts
    file: contacts.cl
    check:
      - {call: "accel_ros.ndt.checks:contacts", tolerance: 1e-2}
