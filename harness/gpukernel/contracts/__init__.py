"""What each kind of kernel must compute. `gpukernel.check.contract` says what a contract gives."""
