// Vector clocks, as immutable tries that share their nodes.
//
// A clock gives each thread a time: all that the thread did before it has happened. The levels are blocks (16 to
// a node), warps and lanes. A join skips the nodes that both sides share, so handing a lock through n blocks
// takes n log n steps, and a clock costs only the nodes in which it differs from those that it was made from.
#pragma once

#include <initializer_list>

#include "races.h"

namespace gpukernel::emulator::races {

using Time = uint32_t;

// Threads are numbered `block << shift | rank`. Ranks from `threads` on are asynchronous units.
struct Numbering {
    unsigned shift, threads, groups, root_level;
};
inline Numbering numbering;

class Clock {
  public:
    Clock() = default;
    Clock(const Clock& other) : root(hold(other.root)) {}
    ~Clock() { drop(root, numbering.root_level); }
    Clock& operator=(const Clock& other) { return adopt(hold(other.root)); }
    bool operator==(const Clock& other) const { return root == other.root; }
    explicit operator bool() const { return root; }

    void join(const Clock& other) {
        if (other.root && other.root != root) adopt(joined(root, other.root, numbering.root_level));
    }

    Time of(unsigned thread) const {
        const unsigned block = thread >> numbering.shift, rank = thread - (block << numbering.shift);
        const Node* node = root;
        for (unsigned level = numbering.root_level; node && level > BLOCK; --level) node = node->children[digit(block, level)];
        if (!node) return 0;
        const Time floor = rank < numbering.threads ? node->floor : 0;
        const Node* lanes = node->children[rank / 32];
        return lanes && lanes->times[rank % 32] > floor ? lanes->times[rank % 32] : floor;
    }

    // Raises all of a block's threads to `floor`, and the lanes of `mask` from the rank `first` to `time`.
    void raise(unsigned block, Time floor, unsigned first, Mask mask, Time time) {
        Node** place = &root;
        for (unsigned level = numbering.root_level; level > BLOCK; --level) place = &own(*place, level).children[digit(block, level)];
        Node& node = own(*place, BLOCK);
        if (floor > node.floor) node.floor = floor;
        if (time <= node.floor && first < numbering.threads) return;
        FOR_LANES(lane, mask) {
            Time& entry = own(node.children[(first + lane) / 32], LANES).times[(first + lane) % 32];
            if (time > entry) entry = time;
        }
    }

  private:
    static constexpr unsigned LANES = 0, BLOCK = 1;

    struct Node {
        unsigned references;
        Time floor;
        union {
            Node* children[40];
            Time times[32];
        };
    };
    Node* root = nullptr;

    static unsigned digit(unsigned block, unsigned level) { return block >> 4 * (level - BLOCK - 1) & 15; }
    static unsigned fanout(unsigned level) { return level == LANES ? 0 : level == BLOCK ? numbering.groups : 16; }
    static size_t size(unsigned level) { return 8 + (level == LANES ? sizeof Node::times : 8 * fanout(level)); }

    Clock& adopt(Node* node) {
        drop(root, numbering.root_level);
        root = node;
        return *this;
    }

    static Node* hold(Node* node) {
        if (node) ++node->references;
        return node;
    }

    static void drop(Node* node, unsigned level) {
        if (!node || --node->references) return;
        for (unsigned index = 0; index < fanout(level); ++index) drop(node->children[index], level - 1);
        free(node);
    }

    static Node* copy_of(const Node& node, unsigned level) {
        Node* copy = (Node*)memcpy(malloc(size(level)), &node, size(level));
        copy->references = 1;
        return copy;
    }

    // Copies the node if it is shared.
    static Node& own(Node*& node, unsigned level) {
        if (!node) return *(node = copy_of({}, level));
        if (node->references == 1) return *node;
        --node->references;
        node = copy_of(*node, level);
        for (unsigned index = 0; index < fanout(level); ++index) hold(node->children[index]);
        return *node;
    }

    // Gives one of the two wherever it covers the other, or clocks that agree would cease to share nodes.
    static Node* joined(Node* one, Node* other, unsigned level) {
        if (!one || !other || one == other) return hold(one ? one : other);
        Node both;
        both.floor = one->floor > other->floor ? one->floor : other->floor;
        for (unsigned lane = 0; level == LANES && lane < 32; ++lane)
            both.times[lane] = one->times[lane] > other->times[lane] ? one->times[lane] : other->times[lane];
        for (unsigned index = 0; index < fanout(level); ++index)
            both.children[index] = joined(one->children[index], other->children[index], level - 1);
        for (Node* given : {other, one}) {
            if (memcmp(&both.floor, &given->floor, size(level) - sizeof both.references)) continue;
            for (unsigned index = 0; index < fanout(level); ++index) drop(both.children[index], level - 1);
            return hold(given);
        }
        return copy_of(both, level);
    }
};

}  // namespace gpukernel::emulator::races
