"""Checks for a user's own suite, on the archives and the models that it ships."""

from typing import TYPE_CHECKING

from gpukernel.audit.archives import (
    ArchiveCheckError,
    check_archive,
    check_archive_complete,
    check_archive_intact,
    check_archive_loads,
    check_archive_targets,
)
from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel.audit.models import (
        ModelCheckError,
        check_model,
        check_model_drift,
        check_model_live,
        check_model_picks,
    )

__all__ = [
    "ArchiveCheckError",
    "ModelCheckError",
    "check_archive",
    "check_archive_complete",
    "check_archive_intact",
    "check_archive_loads",
    "check_archive_targets",
    "check_model",
    "check_model_drift",
    "check_model_live",
    "check_model_picks",
]

__getattr__ = lazy_attributes(__name__, dict.fromkeys(__all__, "gpukernel.audit.models"))
