// Strided matrices of any element type. Types are data here, so that one build serves every check.
#pragma once

typedef long long Index;
typedef unsigned long long Word;

enum Specials : Index { IEEE, FN, FNUZ, INTEGER };

struct Format {
  Index bytes, mantissa_bits, bias;
  Specials specials;
  double largest;
};

struct Matrix {
  char* data;
  Index batch, rows, columns;
  Index batch_stride, row_stride, column_stride;  // in bytes
  Format format;

  __device__ char* at(Index b, Index i, Index j) const { return data + b * batch_stride + i * row_stride + j * column_stride; }
  __device__ Matrix transposed() const { return {data, batch, columns, rows, batch_stride, column_stride, row_stride, format}; }

  // With the neighbours in a row taken eight bytes at a time, if it is laid out so and has `least_rows`.
  __device__ Matrix in_words(Index least_rows) const {
    const bool is_aligned = (Index(data) | batch_stride | row_stride | columns * column_stride) % 8 == 0;
    if (rows < least_rows || column_stride != format.bytes || !is_aligned) return *this;
    return {data, batch, rows, columns * column_stride / 8, batch_stride, row_stride, 8, {8}};
  }
};

// The `part`th element in a word.
__device__ inline Word part_of(Word word, unsigned part, unsigned bytes) { return word >> 8 * bytes * part & ~0ull >> (64 - 8 * bytes); }

__device__ inline double power_of_two(Index exponent) { return __longlong_as_double((exponent + 1023) << 52); }
__device__ inline double not_a_number() { return __longlong_as_double(-1); }
__device__ inline double infinite() { return power_of_two(1024); }

// The nearest value of a floating-point format, as if its exponent had no upper end.
__device__ inline double rounded(double value, const Format& format) {
  if (format.bytes == 8) return value;
  const Index own = (__double_as_longlong(value) >> 52 & 2047) - 1023, lowest = 1 - format.bias;
  const double shifter = 1.5 * power_of_two((own < lowest ? lowest : own > 900 ? 900 : own) + 52 - format.mantissa_bits);
  return __dadd_rn(__dadd_rn(value, shifter), -shifter);
}

__device__ inline Word load_bits(const char* from, Index bytes) {
  return bytes == 2 ? *(const unsigned short*)from : bytes == 4 ? *(const unsigned*)from
       : bytes == 1 ? *(const unsigned char*)from : *(const Word*)from;
}

__device__ inline double decode(Word bits, const Format& format) {
  const int width = 8 * format.bytes;
  if (format.specials == INTEGER) return double(Index(bits << (64 - width)) >> (64 - width));
  if (width == 64) return __longlong_as_double(bits);
  if (width == 32) return __uint_as_float(bits);
  const unsigned sign = 1u << (width - 1), size = bits & (sign - 1), top = sign - (1u << format.mantissa_bits);
  double value = __uint_as_float(size << (23 - format.mantissa_bits)) * power_of_two(127 - format.bias);
  if (format.specials == IEEE && size >= top) value = size == top ? infinite() : not_a_number();
  if (format.specials == FN ? size == sign - 1 : format.specials == FNUZ && bits == sign) value = not_a_number();
  return bits & sign ? -value : value;
}

// `value` must be one that the format has.
__device__ inline Word encode(double value, const Format& format) {
  if (format.specials == INTEGER) return Index(value);
  if (format.bytes == 8) return __double_as_longlong(value);
  if (format.bytes == 4) return __float_as_uint(value);
  const unsigned sign = 1u << (8 * format.bytes - 1);
  if (value != value) return format.specials == FNUZ ? sign : sign - 1;
  const unsigned size = __float_as_uint(fabs(value) * power_of_two(format.bias - 127)) >> (23 - format.mantissa_bits);
  return (size & (sign - 1)) | (__double_as_longlong(value) < 0 && (size || format.specials != FNUZ) ? sign : 0);
}

__device__ inline void store_bits(char* to, Word bits, Index bytes) {
  if (bytes == 2) *(unsigned short*)to = bits;
  else if (bytes == 4) *(unsigned*)to = bits;
  else if (bytes == 1) *(unsigned char*)to = bits;
  else *(Word*)to = bits;
}

__device__ inline Index least_of(Index a, Index b) { return a < b ? a : b; }
__device__ inline Index cdiv(Index a, Index b) { return (a + b - 1) / b; }

// Shares `lines` runs of `length` among the threads, neighbours in x taking neighbours in a run.
// No step needs threads to work together, so the emulator runs each with a single one.
template <class Visit> __device__ inline void for_each(Index lines, Index length, Visit visit) {
  if (!lines || !length) return;
  const Index teams = gridDim.x * blockDim.y, share = 1 + lines * length / (2 * teams * blockDim.x);
  const Index piece = teams == 1 ? length : blockDim.x * least_of(share, 16), pieces = cdiv(length, piece);
  for (Index item = blockIdx.x * blockDim.y + threadIdx.y; item < lines * pieces; item += teams) {
    const Index line = item / pieces, start = (item - line * pieces) * piece;
    visit(line, start + threadIdx.x, least_of(start + piece, length));
  }
}

// Calls `visit(batch, first row, end row, column)` for sets of rows that are `period` apart, which cover the matrix.
// Neighbouring threads get neighbours in memory.
template <class Visit> __device__ inline void for_each_set(const Matrix& matrix, Index period, Visit visit) {
  const bool by_rows = matrix.rows == 1 || (matrix.columns > 1 && matrix.column_stride <= matrix.row_stride);
  const Index band = 128 * period, bands = cdiv(matrix.rows, band), firsts = least_of(period, matrix.rows);
  const Index lines = by_rows ? firsts : matrix.columns;
  for_each(matrix.batch * bands * lines, by_rows ? matrix.columns : firsts, [&](Index line, Index first, Index end) {
    const Index outer = line / lines, fixed = line - outer * lines, b = outer / bands, top = (outer - b * bands) * band;
    for (Index at = first; at < end; at += blockDim.x)
      visit(b, top + (by_rows ? fixed : at), least_of(top + band, matrix.rows), by_rows ? at : fixed);
  });
}

// Chris Wellons's lowbias32 mixer, by its published constants.
__device__ inline unsigned mixed(unsigned x) {
  x = (x ^ x >> 16) * 0x7feb352d;
  x = (x ^ x >> 15) * 0x846ca68b;
  return x ^ x >> 16;
}
