"""Support for the compiled kernels: arrays, sparse rows, threads, SIMD and memory limits."""
