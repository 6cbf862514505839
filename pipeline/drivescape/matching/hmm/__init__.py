"""The Numba kernels of the matcher: outlier filtering, Viterbi decoding and fix placement."""
