#pragma once
#include <cooperative_groups.h>

namespace cooperative_groups {

#define GK_COMBINER(name, result) \
    template <class Value> struct name { Value operator()(Value a, Value b) const { return result; } };
GK_COMBINER(plus, a + b) GK_COMBINER(less, b < a ? b : a) GK_COMBINER(greater, a < b ? b : a)
GK_COMBINER(bit_and, a & b) GK_COMBINER(bit_or, a | b) GK_COMBINER(bit_xor, a ^ b)

template <class Tile, class Value, class Combine> Value reduce(const Tile& tile, Value value, Combine combine) {
    for (unsigned bits = tile.size() / 2; bits; bits /= 2) value = combine(value, tile.shfl_xor(value, bits));
    return value;
}

}  // namespace cooperative_groups
