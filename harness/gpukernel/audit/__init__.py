"""Checks for a user's own suite, on the files that it ships."""

from gpukernel.audit.archives import (
    ArchiveCheckError,
    check_archive,
    check_archive_complete,
    check_archive_intact,
    check_archive_loads,
    check_archive_targets,
)

__all__ = [
    "ArchiveCheckError",
    "check_archive",
    "check_archive_complete",
    "check_archive_intact",
    "check_archive_loads",
    "check_archive_targets",
]
