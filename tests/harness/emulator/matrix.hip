#include <hip/hip_runtime.h>

template <class T, int COUNT> struct Values { T values[COUNT]; };
typedef SUM Sums __attribute__((ext_vector_type(RESULTS)));

__global__ void multiply(const Values<int, WORDS>* a, const Values<int, WORDS>* b, Sums* sums) {
  const int lane = threadIdx.x;
  const auto x = a[lane], y = b[lane];
  sums[lane] = CALL;
}
