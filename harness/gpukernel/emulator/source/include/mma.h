// NVIDIA's wmma API. A 16 x 16 accumulator lies in the lanes as it does on the card, since kernels rely on that.
#pragma once
#include <cuda_bf16.h>

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major, mem_col_major };

// To nearest, ties away from zero.
inline float __float_to_tf32(float value) {
    return isfinite(value) ? __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu) : value;
}

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
    static_assert(warpSize == 32, "wmma is NVIDIA's");
    static constexpr int ROWS = std::is_same_v<Use, matrix_b> ? K : M, COLUMNS = std::is_same_v<Use, matrix_a> ? K : N;
    static constexpr int num_elements = ROWS * COLUMNS / 32, num_storage_elements = num_elements;
    using element_type = std::conditional_t<std::is_same_v<T, precision::tf32>, float, T>;
    using storage_element_type = element_type;
    using Number = std::conditional_t<std::is_integral_v<T>, int, std::conditional_t<std::is_same_v<T, double>, double, float>>;
    element_type x[num_elements];

    // Calls `visit(element, row, column)` for all of the matrix that the lanes hold.
    template <class Of, class Visit> static void each(Of fragment_of, Visit visit) {
        constexpr bool PAIRED = std::is_same_v<Use, accumulator> && M == 16 && N == 16;
        for (int lane = 0; lane < 32; ++lane)
            for (int i = 0, flat = lane * num_elements; i < num_elements; ++i, ++flat)
                visit(fragment_of(lane)->x[i], PAIRED ? lane / 4 + i / 2 % 2 * 8 : flat / COLUMNS,
                      PAIRED ? lane % 4 * 2 + i % 2 + i / 4 * 8 : flat % COLUMNS);
    }

    // The tensor cores ignore the bits that tf32 lacks.
    static Number number(element_type element) {
        if constexpr (std::is_same_v<T, precision::tf32>) return __uint_as_float(__float_as_uint(element) & ~0x1fffu);
        else return Number(element);
    }
};

namespace detail {

template <class Fragment, class Element, class Move>
void transfer(Fragment& fragment, Element* memory, unsigned leading, bool by_rows, const char* what, const char* file, int line, Move move) {
    using namespace gpukernel::emulator;
    if (size_t(memory) % 16 || leading * sizeof(Element) % 16)
        stop(Failure::misaligned, "misaligned address: %s at %p with rows of %zu bytes; both must be multiples of 16", what,
             memory, leading * sizeof(Element));
    struct Lane { Fragment* fragment; Element* memory; unsigned leading; } mine{&fragment, memory, leading};
    const auto work = [=](Lane* const* lanes) {
        for (int lane = 0; lane < 32; ++lane)
            if (lanes[lane]->memory != memory || lanes[lane]->leading != leading)
                stop(Failure::other, "the lanes of a warp gave %s different addresses or leading dimensions", what);
        note_matrix(memory, by_rows ? Fragment::ROWS : Fragment::COLUMNS, sizeof(Element) * (by_rows ? Fragment::COLUMNS : Fragment::ROWS),
                    sizeof(Element) * leading, !std::is_const_v<Element>, file, line);
        const size_t down = by_rows ? leading : 1, across = by_rows ? 1 : leading;
        Fragment::each([=](int lane) { return lanes[lane]->fragment; },
                       [=](auto& element, int row, int column) { move(element, memory[row * down + column * across]); });
    };
    warp_collective(mine, work, what);
}

}  // namespace detail

template <class Use, int M, int N, int K, class T, class Layout>
void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& to, const typename fragment<Use, M, N, K, T, Layout>::element_type* from,
                      unsigned leading, layout_t layout = std::is_same_v<Layout, col_major> ? mem_col_major : mem_row_major,
                      const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    detail::transfer(to, from, leading, layout == mem_row_major, "load_matrix_sync", file, line,
                     [](auto& element, auto& stored) { element = stored; });
}

template <int M, int N, int K, class T>
void store_matrix_sync(T* to, const fragment<accumulator, M, N, K, T>& from, unsigned leading, layout_t layout,
                       const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    detail::transfer(from, to, leading, layout == mem_row_major, "store_matrix_sync", file, line,
                     [](auto& element, auto& stored) { stored = element; });
}

template <class Fragment> void fill_fragment(Fragment& fragment, const typename Fragment::element_type& value) {
    for (auto& element : fragment.x) element = value;
}

template <class D, class A, class B, class C> void mma_sync(D& d, const A& a, const B& b, const C& c, bool = false) {
    static_assert(A::COLUMNS == B::ROWS && A::ROWS == D::ROWS && B::COLUMNS == D::COLUMNS, "the fragments' shapes differ");
    struct Lane { D* d; const A* a; const B* b; const C* c; } mine{&d, &a, &b, &c};
    const auto work = [](Lane* const* lanes) {
        typename D::Number left[A::ROWS][A::COLUMNS], right[B::ROWS][B::COLUMNS], sums[D::ROWS][D::COLUMNS] = {};
        A::each([=](int lane) { return lanes[lane]->a; }, [&](auto value, int i, int k) { left[i][k] = A::number(value); });
        B::each([=](int lane) { return lanes[lane]->b; }, [&](auto value, int k, int j) { right[k][j] = B::number(value); });
        for (int i = 0; i < D::ROWS; ++i)
            for (int k = 0; k < B::ROWS; ++k)
                for (int j = 0; j < D::COLUMNS; ++j) sums[i][j] += left[i][k] * right[k][j];
        C::each([=](int lane) { return lanes[lane]->c; }, [&](auto value, int i, int j) { sums[i][j] += C::number(value); });
        D::each([=](int lane) { return lanes[lane]->d; }, [&](auto& value, int i, int j) { value = sums[i][j]; });
    };
    gpukernel::emulator::warp_collective(mine, work, "mma_sync");
}

}  // namespace nvcuda::wmma
