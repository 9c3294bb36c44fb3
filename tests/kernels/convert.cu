#include "numbers.cuh"
using namespace gemm;

template <class T> __device__ void convert_one(unsigned* codes, float* decoded, const double* values, int i) {
  decoded[i] = widen(T{typename T::Bits(i)});
  codes[i] = narrow<T>(values[i]).bits;
}

// Decodes the bit pattern i, and encodes values[i].
__global__ void convert(int type, unsigned* codes, float* decoded, const double* values, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    if (type == 0) convert_one<fp16>(codes, decoded, values, i);
    if (type == 1) convert_one<bf16>(codes, decoded, values, i);
    if (type == 2) convert_one<fp8>(codes, decoded, values, i);
    if (type == 3) convert_one<bf8>(codes, decoded, values, i);
    if (type == 4) convert_one<fp8_fnuz>(codes, decoded, values, i);
    if (type == 5) convert_one<bf8_fnuz>(codes, decoded, values, i);
  }
}
