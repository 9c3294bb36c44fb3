// C = A B in MXFP4: two E2M1 values in each byte, and an E8M0 scale for each 32. All lie along K.
__device__ float e2m1(const unsigned char* line, int i) {
  const int code = line[i / 2] >> i % 2 * 4 & 15, exponent = code >> 1 & 3, mantissa = code & 1;
  const float size = exponent ? (2 + mantissa) * (1 << exponent) / 4.0f : mantissa / 2.0f;
  return code & 8 ? -size : size;
}

__global__ void mxfp4(const unsigned char* a, const unsigned char* b, const unsigned char* scale_a,
                      const unsigned char* scale_b, float* c, int m, int n, int k) {
  const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x, blocks = k / 32;
  if (row >= m || column >= n) return;
  float total = 0;
  for (int block = 0; block < blocks; ++block) {
    float sum = 0;
    for (int i = block * 32; i < block * 32 + 32; ++i) sum += e2m1(a + row * k / 2, i) * e2m1(b + column * k / 2, i);
    const int of_a = scale_a[row * blocks + block] - 127, of_b = scale_b[column * blocks + block] - 127;
    total += ldexpf(sum, of_a + of_b);
  }
  c[row * n + column] = total;
}
