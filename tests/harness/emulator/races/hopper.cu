// Twins as in portable.cu, of what only PTX can say. Each is launched as 2 blocks of 128 threads, in one cluster.
#define TWINS int* data, int* flags, int fault
#define T threadIdx.x
#define B blockIdx.x
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define AT(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))
#define INIT(barrier, count) PTX("mbarrier.init.shared.b64 [%0], " #count ";", AT(&barrier))
#define WAIT(barrier, parity) \
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }", AT(&barrier), "r"(parity))
#define LOAD(to, from, barrier)                                                  \
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;", AT(&barrier)); \
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];", AT(to), "l"(from), AT(&barrier))
#define STORE(to, from) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512; cp.async.bulk.commit_group;", "l"(to), AT(from))
#define ARRIVE_AT_PEER(barrier) \
  PTX("{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [at]; }", AT(&barrier), "r"(B ^ 1))
#define MEET PTX("barrier.cluster.arrive; barrier.cluster.wait;")
#define WGMMA(sums, tile)                                                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" \
               "wgmma.commit_group.sync.aligned;"                                                 \
               : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                           \
               : "l"(__cvta_generic_to_shared(tile) >> 4 | 8ull << 16 | 16ull << 32) : "memory")

__global__ void wrong_phase(TWINS) {
  __shared__ __align__(128) int tile[128];
  __shared__ unsigned long long full;
  if (T == 0) INIT(full, 1);
  __syncthreads();
  if (T == 0) { LOAD(tile, flags, full); }  // wrong_phase
  WAIT(full, fault);
  data[B * 128 + T] = tile[T];  // wrong_phase
}

__global__ void stage_not_freed(TWINS) {
  __shared__ __align__(128) int tile[128];
  __shared__ unsigned long long full, empty;
  if (T == 0) { INIT(full, 1); INIT(empty, 96); }
  __syncthreads();
#pragma unroll 1
  for (int step = 0; step < 2; ++step) {
    if (T == 0) {
      WAIT(empty, step ^ 1);
      LOAD(tile, flags, full);  // stage_not_freed
    } else if (T >= 32) {
      WAIT(full, step);
      if (fault) PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(&empty));
      data[B * 128 + T] += tile[T];  // stage_not_freed
      if (!fault) PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(&empty));
    }
  }
}

__global__ void barrier_not_published(TWINS) {
  __shared__ unsigned long long all;
  if (T == 0) INIT(all, 128);  // barrier_not_published
  if (fault) __syncwarp(); else __syncthreads();
  PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(&all));  // barrier_not_published
}

__global__ void barrier_not_fenced(TWINS) {
  __shared__ unsigned long long all;
  if (T == 0) INIT(all, 128);  // barrier_not_fenced
  if (!fault) PTX("fence.mbarrier_init.release.cluster;");
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(&all));  // barrier_not_fenced
}

__global__ void fence_before_init(TWINS) {
  __shared__ unsigned long long all;
  if (fault) PTX("fence.mbarrier_init.release.cluster;");
  if (T == 0) INIT(all, 128);  // fence_before_init
  if (!fault) PTX("fence.mbarrier_init.release.cluster;");
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(&all));  // fence_before_init
}

// The wait for `ready` keeps both blocks alive until the arrivals are made, but says nothing of those on `done`.
__global__ void exit_before_arrival(TWINS) {
  __shared__ unsigned long long ready, done;
  if (T == 0) INIT(ready, 1);
  if (T == 0) INIT(done, 1);  // exit_before_arrival
  MEET;
  if (T == 0) ARRIVE_AT_PEER(ready);
  if (T == 0) ARRIVE_AT_PEER(done);  // exit_before_arrival
  WAIT(ready, 0);
  if (!fault) WAIT(done, 0);
}

__global__ void no_proxy_fence(TWINS) {
  __shared__ __align__(128) int tile[128];
  tile[T] = T;  // no_proxy_fence
  if (!fault) PTX("fence.proxy.async;");
  __syncthreads();
  if (T == 0) STORE(data + B * 128, tile);  // no_proxy_fence
  PTX("cp.async.bulk.wait_group 0;");
}

__global__ void source_reused(TWINS) {
  __shared__ __align__(128) int tile[128];
#pragma unroll 1
  for (int step = 0; step < 2; ++step) {
    tile[T] = T + step;  // source_reused
    PTX("fence.proxy.async;");
    __syncthreads();
    if (T < 32) STORE((step ? data : flags) + B * 128, tile);  // source_reused
    if (!fault) PTX("cp.async.bulk.wait_group.read 0;");
    __syncthreads();
  }
  PTX("cp.async.bulk.wait_group 0;");
}

__global__ void named_barrier(TWINS) {
  __shared__ int tile[64];
  if (T < 64) {
    if (fault) PTX("bar.arrive 1, 128;");
    tile[T] = T;  // named_barrier
    if (!fault) PTX("bar.arrive 1, 128;");
  } else {
    PTX("bar.sync 1, 128;");
    data[B * 128 + T] = tile[T - 64];  // named_barrier
  }
}

__global__ void peer_memory(TWINS) {
  __shared__ int tile[128];
  MEET;
  tile[T] = T;  // peer_memory
  if (fault) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"); else MEET;
  data[B * 128 + T] = ((int*)__cluster_map_shared_rank(tile, B ^ 1))[T];  // peer_memory
  MEET;
}

__global__ void scoped_release(TWINS) {
  if (T) return;
  if (B == 0) {
    data[0] = 5;  // scoped_release
    if (fault) PTX("st.relaxed.gpu.b32 [%0], 1;", "l"(flags)); else PTX("st.release.gpu.b32 [%0], 1;", "l"(flags));
  } else {
    for (int seen = 0; !seen;) asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(seen) : "l"(flags) : "memory");
    data[1] = data[0];  // scoped_release
  }
}

#define FILL(tile)                                    \
  __shared__ __align__(128) int4 tile[128];           \
  float4 sums{};                                      \
  tile[T] = {};                                       \
  PTX("fence.proxy.async;");                          \
  __syncthreads()

__global__ void operand_overwritten(TWINS) {
  FILL(tile);
  PTX("wgmma.fence.sync.aligned;");
  WGMMA(sums, tile);  // operand_overwritten
  if (!fault) PTX("wgmma.wait_group.sync.aligned 0;");
  __syncthreads();
  tile[T].x = 1;  // operand_overwritten
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(sums.x)::"memory");
  data[B * 128 + T] = sums.x;
}

__global__ void sums_used_early(TWINS) {
  FILL(tile);
  PTX("wgmma.fence.sync.aligned;");
  WGMMA(sums, tile);  // sums_used_early
  if (!fault) PTX("wgmma.wait_group.sync.aligned 0;");
  asm volatile("st.global.f32 [%0], %1;" ::"l"(data + B * 128 + T), "f"(sums.x) : "memory");  // sums_used_early
}

__global__ void copy_used_early(TWINS) {
  FILL(tile);
  PTX("wgmma.fence.sync.aligned;");
  WGMMA(sums, tile);  // copy_used_early
  int bits;
  asm volatile("mov.b32 %0, %1;" : "=r"(bits) : "f"(sums.x));
  if (!fault) PTX("wgmma.wait_group.sync.aligned 0;");
  asm volatile("st.global.b32 [%0], %1;" ::"l"(data + B * 128 + T), "r"(bits) : "memory");  // copy_used_early
}
