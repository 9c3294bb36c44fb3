"""Why a mutant that nothing reports is silent. These are model-labelled, from its PTX and its source.

Each reason covers only so many mutants, so that a new silent one shows as unexplained.
"""

KINDS = REDUNDANT, TOLERATED, MISSED, UNEXPLAINED = ("redundant", "tolerated", "missed", "unexplained")

_ONE_CTA = "no other CTA uses the mbarriers, and __syncthreads follows"
_EXIT = "the CTA exits with a bulk store in flight, as DeepGEMM's do"
# For each subject: the instruction's start, how many mutants of it, their kind, and why.
_KNOWN = {
    "general fp32": [("bar.sync", 1, REDUNDANT, "the main loop's last barrier is just before it")],
    "hopper": [
        ("bar.sync", 1, REDUNDANT, "the cluster's barrier follows at once"),
        ("cp.async.bulk.wait", 1, TOLERATED, _EXIT),
        ("mbarrier", 1, MISSED, "it is the retry of a wait before the exit, whose last turn needs none here"),
    ],
    "hopper split": [("fence.mbarrier_init", 1, REDUNDANT, "a release fence precedes the peers' first use")],
    "hopper stream-K": [
        ("fence.mbarrier_init", 1, REDUNDANT, _ONE_CTA),
        ("bar.warp.sync", 2, REDUNDANT, "it frees a stage of partial sums, which no later load needs"),
        ("fence.proxy.async.global", 1, TOLERATED, "no proxy fence is asked for on global memory"),
        (
            "fence.proxy.async.shared",
            3,
            TOLERATED,
            "none is asked for before a copy into a stage that was read",
        ),
    ],
    "CUB reduce": [("bar.sync", 1, TOLERATED, "with so few partial sums, other warps' are read and dropped")],
    "CUB scan": [
        ("membar", 4, REDUNDANT, "CUB uses it as a delay"),
        ("st.relaxed", 2, REDUNDANT, "it is the last tile's status, which no other block reads"),
    ],
    "CUB sort": [
        ("bar.sync", 1, REDUNDANT, "it ends the only turn of a loop, and the kernel returns"),
        (
            "bar.warp.sync",
            42,
            REDUNDANT,
            "it stands between reads of shared memory and stores to distinct places",
        ),
        ("membar", 1, REDUNDANT, "CUB uses it to keep a load in its loop"),
    ],
    "CUTLASS": [
        (
            "bar.sync",
            3,
            REDUNDANT,
            "the buffer is next written after an mbarrier that the waiting thread reaches",
        ),
        ("fence.mbarrier_init", 2, REDUNDANT, "a later one follows all three pipelines' initialisation"),
        ("wgmma.fence", 1, REDUNDANT, "only wgmma has touched the accumulators since the last"),
        ("cp.async.bulk.wait", 1, TOLERATED, _EXIT),
        ("mbarrier", 1, REDUNDANT, "it only makes the loads of C start after those of A and B"),
        ("mbarrier", 5, REDUNDANT, "the wait for the last stage follows, and stages are freed in order"),
        ("mbarrier", 4, REDUNDANT, "the loader of C waits for its own CTA, and then exits"),
    ],
    "Triton softmax": [
        ("bar.sync", 1, REDUNDANT, "the kernel returns next"),
        ("cp.async.wait", 1, REDUNDANT, "nothing reads those copies, and the kernel returns next"),
    ],
    "Triton attention sm_90": [
        ("bar.sync", 1, TOLERATED, "one warp's wait for wgmma counts for its warpgroup"),
        ("fence.proxy", 1, TOLERATED, "no proxy fence is asked for between cp.async and wgmma"),
    ],
}


class Reasons:
    def __init__(self, subject):
        known = _KNOWN.get(subject, ())
        self._left = [(start, kind, why) for start, count, kind, why in known for _ in range(count)]

    def take(self, mutant):
        """Its kind and the reason. Mutants must come in the order of their instructions."""
        for index, (start, kind, why) in enumerate(self._left):
            if mutant.old.decode().startswith(start):
                del self._left[index]
                return kind, why
        return UNEXPLAINED, ""
