// Copies an operand that TMA or wgmma cannot read as it lies into scratch memory where they can:
// with each line on a multiple of 16 bytes and, for `transpose`, with K as the contiguous axis.

using u32 = unsigned int;
using i64 = long long;
using Element = PACK_ELEMENT;

// packing.py mirrors it. The shape is the source's, and strides are in elements.
struct Copy {
    const Element* source;
    Element* target;
    i64 batch, lines, length;
    i64 source_batch_stride, source_line_stride, target_batch_stride, target_line_stride;
};

// One launch serves both operands, along the grid's z.
struct Copies {
    Copy each[2];
};

constexpr int THREADS = 256;
constexpr int VECTOR = 16 / sizeof(Element);

// The 16 bytes at any address, cut from the five aligned words that cover them.
__device__ __forceinline__ uint4 load_unaligned(const Element* address) {
    const u32 skew = reinterpret_cast<unsigned long long>(address) % 4;
    const u32* words = reinterpret_cast<const u32*>(reinterpret_cast<const char*>(address) - skew);
    const auto cut = [&](int i) { return __funnelshift_r(__ldg(words + i), __ldg(words + i + 1), 8 * skew); };
    return {cut(0), cut(1), cut(2), cut(3)};
}

// A warp takes PIECE elements of one line at a time, with all its loads in flight together.
extern "C" __global__ void __launch_bounds__(THREADS) realign(const __grid_constant__ Copies copies) {
    const Copy& copy = copies.each[blockIdx.z];
    constexpr int ROUNDS = 4, PIECE = ROUNDS * 32 * VECTOR, WARPS = THREADS / 32;
    constexpr int MARGIN = (4 + sizeof(Element) - 1) / sizeof(Element);  // that `load_unaligned` may read too
    const i64 pieces = (copy.length + PIECE - 1) / PIECE;
    for (i64 job = i64(blockIdx.x) * WARPS + threadIdx.x / 32; job < copy.lines * pieces; job += i64(gridDim.x) * WARPS) {
        const i64 line = job / pieces, start = job % pieces * PIECE + threadIdx.x % 32 * VECTOR;
        for (i64 batch = blockIdx.y; batch < copy.batch; batch += gridDim.y) {
            const Element* from = copy.source + batch * copy.source_batch_stride + line * copy.source_line_stride;
            Element* to = copy.target + batch * copy.target_batch_stride + line * copy.target_line_stride;
            uint4 vectors[ROUNDS];
#pragma unroll
            for (int round = 0; round < ROUNDS; ++round) {
                const i64 at = start + round * 32 * VECTOR;
                if (at > 0 && at + VECTOR + MARGIN <= copy.length) {
                    vectors[round] = load_unaligned(from + at);
                } else {
                    Element edge[VECTOR];
#pragma unroll
                    for (int i = 0; i < VECTOR; ++i) edge[i] = at + i < copy.length ? from[at + i] : 0;
                    memcpy(&vectors[round], edge, sizeof(edge));
                }
            }
#pragma unroll
            for (int round = 0; round < ROUNDS; ++round) {
                const i64 at = start + round * 32 * VECTOR;
                if (at < copy.length) *reinterpret_cast<uint4*>(to + at) = vectors[round];
            }
        }
    }
}

// A CTA turns one square at a time in shared memory, so that reads and writes are both coalesced.
extern "C" __global__ void __launch_bounds__(THREADS) transpose(const __grid_constant__ Copies copies) {
    const Copy& copy = copies.each[blockIdx.z];
    constexpr int SIDE = 64, STEP = THREADS / SIDE;
    __shared__ Element square[SIDE][SIDE + (sizeof(Element) < 4 ? 4 / sizeof(Element) : 1)];
    const int across = threadIdx.x % SIDE, down = threadIdx.x / SIDE;
    const i64 pieces = (copy.length + SIDE - 1) / SIDE, squares = (copy.lines + SIDE - 1) / SIDE * pieces;
    for (i64 job = blockIdx.x; job < squares; job += gridDim.x) {
        const i64 line = job / pieces * SIDE, start = job % pieces * SIDE;
        for (i64 batch = blockIdx.y; batch < copy.batch; batch += gridDim.y) {
            const Element* from = copy.source + batch * copy.source_batch_stride + start + across;
            Element* to = copy.target + batch * copy.target_batch_stride + line + across;
            Element column[SIDE / STEP];
#pragma unroll
            for (int i = 0; i < SIDE / STEP; ++i) {
                const i64 at = line + down + i * STEP;
                column[i] = at < copy.lines && start + across < copy.length ? from[at * copy.source_line_stride] : 0;
            }
#pragma unroll
            for (int i = 0; i < SIDE / STEP; ++i) square[down + i * STEP][across] = column[i];
            __syncthreads();
#pragma unroll
            for (int i = down; i < SIDE; i += STEP)
                if (start + i < copy.length && line + across < copy.lines)
                    to[(start + i) * copy.target_line_stride] = square[across][i];
            __syncthreads();
        }
    }
}
