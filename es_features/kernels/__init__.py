"""What the compiled kernels stand on: arrays, sparse rows, threads, SIMD and memory limits."""
