"""Which kernels are legal: `KernelConfig`, with validation, correction, wildcards and sampling.

The calls are those of AMD's Composable Kernel dispatcher. Each rule is stated once, in `general` or
`wgmma`, as the values that some fields may take; everything else here walks those statements.
"""

from gpukernel.configs.conv import expand_conv_declaration_with_arch_filter, validate_conv_kernel_config
from gpukernel.configs.correction import auto_correct_kernel_config
from gpukernel.configs.expansion import expand_declaration_with_arch_filter
from gpukernel.configs.record import KernelConfig
from gpukernel.configs.sampling import sample_configs
from gpukernel.configs.space import supported_dtypes
from gpukernel.configs.tables import TARGETS
from gpukernel.configs.validation import ValidationResult, stages, validate_kernel_config

# The names in Composable Kernel's later releases.
validate_grouped_conv_kernel_config = validate_conv_kernel_config
expand_grouped_conv_declaration_with_arch_filter = expand_conv_declaration_with_arch_filter

__all__ = [
    "TARGETS",
    "KernelConfig",
    "ValidationResult",
    "auto_correct_kernel_config",
    "expand_conv_declaration_with_arch_filter",
    "expand_declaration_with_arch_filter",
    "expand_grouped_conv_declaration_with_arch_filter",
    "sample_configs",
    "stages",
    "supported_dtypes",
    "validate_conv_kernel_config",
    "validate_grouped_conv_kernel_config",
    "validate_kernel_config",
]
