"""Runs GPU kernels on the CPU: a `runtime` of memory, streams and faults, and the engines on it."""
