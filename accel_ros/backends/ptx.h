// Included before every kernel that is built as PTX, to make libclc agree with NVIDIA's OpenCL driver.
