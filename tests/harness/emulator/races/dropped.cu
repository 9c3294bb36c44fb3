// Each kernel copies x to y through shared memory, in a block of 64 threads. Each also reads words that another warp
// writes meanwhile. Their values reach nothing, unless `used` is set; the result is right either way.
#define T threadIdx.x

// The compiler can neither move this load nor leave it out.
__device__ int load(const int* at) {
  int value;
  asm volatile("ld.b32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

__device__ int select(bool is_first, int first, int second) {
  int value;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; selp.b32 %0, %1, %2, p; }" : "=r"(value) : "r"(first), "r"(second), "r"(int(is_first)));
  return value;
}

// As far as the compiler knows, it depends on `value`.
__device__ int zero(int value) {
  asm volatile("and.b32 %0, %0, 0;" : "+r"(value));
  return value;
}

__global__ void selected(const int* x, int* y, int used) {
  __shared__ int tile[64];
  tile[T] = x[T];
  y[T] = x[T] + select(used, zero(load(tile + (T ^ 32))), 0);
}

// One instruction reads the last word for its owner, who needs it, and for threads past the end, who do not.
__global__ void clamped(const int* x, int* y, int used) {
  __shared__ int tile[40];
  if (T < 40) tile[T] = x[T];
  const int value = load(tile + min(T, 39));
  y[T] = select(T < 40, value, x[T] + select(used && T == 63, zero(value) + zero(load(tile)), 0));
}

__global__ void prefetched(const int* x, int* y, int used) {
  __shared__ int stages[4][64];
  for (int stage = 0; stage < 3; ++stage) stages[stage][T] = x[T ^ 32] * (stage == 1);
  __syncthreads();
  int sum = 0, next = load(&stages[0][T ^ 32]);
#pragma unroll 1
  for (int stage = 1; stage <= blockDim.x / 64 + 2; ++stage) sum += next, next = load(&stages[stage][T ^ 32]);
  stages[3][T] = sum;
  y[T] = load(&stages[3][T]) + select(used, zero(next), 0);
}

__global__ void as_an_address(const int* x, int* y, int used) {
  __shared__ int tile[64];
  tile[T] = x[T];
  y[T] = x[T + select(used, zero(load(tile + (T ^ 32))), 0)];
}

__global__ void as_a_guard(const int* x, int* y, int used) {
  __shared__ int tile[64];
  tile[T] = y[T] = x[T];
  const int is_set = select(used, zero(load(tile + (T ^ 32))), 0);
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.b32 [%0], 0; }" ::"l"(y + T), "r"(is_set));
}

__global__ void shuffled(const int* x, int* y, int used) {
  __shared__ int tile[64];
  tile[T] = x[T];
  y[T] = x[T] + __shfl_xor_sync(~0u, select(used, zero(load(tile + (T ^ 32))), 0), 1);
}

// The first matrix is the warp's own rows, and the second is the other warp's.
__global__ void as_matrices(const int* x, int* y, int used) {
  __shared__ __align__(16) int tile[64];
  tile[T] = x[T];
  __syncwarp();
  const unsigned row = __cvta_generic_to_shared(tile + ((T & 32) ^ (T & 8) * 4) + T % 8 * 4);
  int own, other;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(own), "=r"(other) : "r"(row) : "memory");
  y[T] = own + select(used, zero(other), 0);
}
