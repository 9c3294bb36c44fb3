"""What `gpukernel stress` does: test the promises of `gpukernel.configs` on random configs."""
