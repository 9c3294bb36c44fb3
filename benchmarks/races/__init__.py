"""The race detector on right kernels, on their mutants, and what it costs."""
