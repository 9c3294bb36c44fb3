"""What a stress run learns from one property of one case."""

from __future__ import annotations

from typing import Literal, NamedTuple

Status = Literal["passed", "failed", "skipped"]


class Finding(NamedTuple):
    """`detail` says what broke, why the case was skipped, or what came out."""

    check: str
    case: str
    status: Status
    detail: str = ""
