"""The PTX engine: an interpreter of what NVIDIA's compilers and Triton emit."""
