"""How the clusters share the patches that are too few for a last whole wave. See schedule.cuh."""

from __future__ import annotations

from typing import NamedTuple

from gpukernel.core.gemm import Gemm, cdiv
from gpukernel_kernels.hopper.member import Member, by_warps, tile_k

_MOST_SHARES = 8


class TailPlan(NamedTuple):
    patches: int
    shares: int  # the clusters that each patch has to itself, the owner among them
    helpers: int
    helped_steps: int
    part_steps: int  # of a share that is not the owner's
    steps: float  # how long it all takes

    @property
    def parts(self) -> int:
        """How many partial sums an owner gets."""
        return self.shares - 1 + (self.helped_steps > 0)


def plan_tail(member: Member, problem: Gemm, clusters: int, fast: bool) -> TailPlan | None:
    """The quickest plan, or None if sharing gains nothing."""
    turns, k_steps = member.turns(problem), cdiv(problem.k, tile_k(problem))
    # The steps that it takes to hand sums on.
    handing = (0.9 if by_warps(problem, fast) else 3.5) + 1500 / (member.area / 32 + 200)
    patches = turns % clusters
    if not patches:
        return None
    plans = []
    for shares in range(1, min(clusters // patches, _MOST_SHARES) + 1):
        spare = clusters - shares * patches
        for helps in {0, cdiv(patches, spare) if spare else 0}:
            # All who hand sums on should be done just when the owner is.
            span = (k_steps + handing * (shares - 1 + (helps > 0))) / (shares + (helps and 1 / helps))
            helped_steps = int(span / helps - handing) if helps else 0
            part_steps = int((k_steps - helped_steps - handing) / shares)
            if (helps and helped_steps < 1) or part_steps < 1:
                continue
            helpers = spare if turns > clusters else cdiv(patches, helps) if helps else 0
            plan = TailPlan(patches, shares, helpers, helped_steps, part_steps, 0)
            own_steps = k_steps - helped_steps - (shares - 1) * part_steps
            plans.append(plan._replace(steps=own_steps + plan.parts * handing / 2))
    best = min(plans, key=lambda plan: plan.steps, default=None)
    return best if best and best.parts else None
