// Each line that ends in a name has that fault.
#include <assert.h>

__device__ __noinline__ int depth(int n, const volatile int* x) { return n ? depth(n - 1, x) * *x + 1 : 0; }  // recursion

__global__ void faults(int which, int* x) {
  __shared__ int tile[64];
  __shared__ unsigned long long barrier;
  const int i = threadIdx.x;
  const unsigned at = __cvta_generic_to_shared(&barrier);
  switch (which) {
    case 0: x[64 + i] = 1; break;  // global
    case 1: *reinterpret_cast<int4*>(x + 1) = make_int4(i, i, i, i); break;  // misaligned
    case 2: assert(i != 3); break;  // assert
    case 3: tile[i + 1] = 1; __syncthreads(); x[i] = tile[i]; break;  // shared
    case 4: if (i < 32) asm volatile("bar.sync 1, 64;"); else asm volatile("bar.sync 2, 64;"); break;  // barriers
    case 5:
      if (!i) asm volatile("mbarrier.init.shared.b64 [%0], 65;" ::"r"(at));
      __syncthreads();
      asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at));
      asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(at));  // phase
      break;
    case 6: asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at)); break;  // uninitialised
    case 7: x[i] = depth(1 << 20, x); break;
    case 8: for (;;) *(volatile int*)x += 1;
    case 9: asm volatile("{ .reg .b32 never; mov.b32 %0, never; }" : "=r"(x[i])); break;
    case 10: x[i] = tile[i]; break;
    case 11: {
      volatile int local[8];
      x[i] = local[i % 8];
    }
  }
}

__global__ void with_a_texture(cudaTextureObject_t texture, float* x) { *x = tex2D<float>(texture, 0, 0); }
