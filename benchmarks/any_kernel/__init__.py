"""`check_kernel` beside three usual checks, on torch's own kernels and on small slips of them."""
