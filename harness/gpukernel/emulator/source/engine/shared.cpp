// Shared memory.
//
// Each variable has a slot at a fixed address: its bytes, a red zone on either side, then unmapped pages.
// Slot 0 is the dynamic memory. A read of a red zone gives NaN, and so matters only if the value is used,
// as on a GPU; a write to one is found when the block ends. Blocks that run together take turns, and each
// keeps a copy at the same offsets while it is away.
#include "watch.h"

namespace gpukernel::emulator {

constexpr size_t FRONT = 1024, BACK = 4096;
constexpr int PEER_SHIFT = 28;
static_assert(ARENA_BYTES == 1 << PEER_SHIFT);
constexpr unsigned char RED = 0xff;

static size_t open_bytes[SLOTS], static_bytes;
static SharedVariable dynamic{arena + FRONT, 0, "the dynamic shared memory"};
static SharedVariable* globals;  // those declared outside any function
static List<SharedVariable*> in_use;

static size_t slot_of(const SharedVariable& variable) { return (variable.data - arena) / SLOT_BYTES; }
static char* saved_copy(const Block& block, const char* data) { return block.saved + (data - arena); }

static void poison(char* data, size_t bytes) {
    const uint32_t word = running.schedule.shared_poison;
    for (size_t index = 0; index < bytes / 4; ++index) ((uint32_t*)data)[index] = word;
    memcpy(data + bytes / 4 * 4, &word, bytes % 4);
}

static void open_slot(SharedVariable& variable) {
    const size_t bytes = round_up(FRONT + variable.bytes + BACK, getpagesize());
    char* slot = variable.data - FRONT;
    size_t& open = open_bytes[slot_of(variable)];
    if (open > bytes) mprotect(slot + bytes, open - bytes, PROT_NONE);
    if (open < bytes && mprotect(slot, bytes, PROT_READ | PROT_WRITE)) stop(Failure::other, "no room for shared memory");
    open = bytes;
    memset(slot, RED, bytes);
    poison(variable.data, variable.bytes);
    for (Block* block : running.residents)
        if (block->saved_valid) poison(saved_copy(*block, variable.data), variable.bytes);
    variable.last_launch = running.serial;
    in_use.add(&variable);
    if (races::watching()) races::name_shared(variable.data - arena, variable.bytes, variable.name, variable.element_bytes);
}

void begin_shared() {
    in_use.size = static_bytes = 0;
    dynamic.bytes = running.launch.shared;
    open_slot(dynamic);
    for (SharedVariable* variable = globals; variable; variable = variable->next_global)
        if (variable->module == running.launch.module) open_slot(*variable);
}

SharedVariable* place_shared(Module& module, size_t bytes, unsigned element_bytes, const char* name) {
    const size_t slot = 1 + module.shared_variables++ % (SLOTS - 1);
    auto* variable = new SharedVariable{arena + slot * SLOT_BYTES + FRONT, bytes, name, element_bytes, &module};
    if (!in_kernel()) {
        Lock lock;
        variable->next_global = globals;
        globals = variable;
    }
    return variable;
}

bool use_shared(SharedVariable* variable) {
    if (variable->last_launch == running.serial || !in_kernel()) return true;
    const Module& module = *running.launch.module;
    static_bytes += variable->bytes;
    if (static_bytes > module.static_shared_limit)
        stop(Failure::launch, "its __shared__ variables take at least %zu bytes, and %s allows %u of static shared memory",
             static_bytes, module.arch, module.static_shared_limit);
    if (static_bytes + dynamic.bytes > module.shared_limit)
        stop(Failure::launch, "shared=%zu with the kernel's static %zu exceeds the %u bytes of shared memory that %s gives a block",
             dynamic.bytes, static_bytes, module.shared_limit, module.arch);
    open_slot(*variable);
    return true;
}

static const char* first_change(const char* zone, size_t bytes) {
    if (*zone == char(RED) && !memcmp(zone, zone + 1, bytes - 1)) return nullptr;
    while (*zone == char(RED)) ++zone;
    return zone;
}

void check_shared() {
    for (const SharedVariable* variable : in_use) {
        const size_t back = open_bytes[slot_of(*variable)] - FRONT - variable->bytes;
        const char* written = first_change(variable->data + variable->bytes, back);
        if (!written && !(written = first_change(variable->data - FRONT, FRONT))) continue;
        note_access(Access::write, 0, true);
        running.thread = nullptr;
        stop(Failure::address, "write outside shared memory: to byte %td of %s, which has %zu bytes",
             written - variable->data, variable->name, variable->bytes);
    }
}

static void make_saved(Block& block) {
    if (block.saved_valid) return;
    if (!block.saved) {
        block.saved = reserve(ARENA_BYTES);
        if (!block.saved || mprotect(block.saved, ARENA_BYTES, PROT_READ | PROT_WRITE))
            stop(Failure::other, "there is no memory for another block");
    }
    for (const SharedVariable* variable : in_use) poison(saved_copy(block, variable->data), variable->bytes);
    block.saved_valid = true;
    if (block.watched) races::show_to_peers(block.watched, block.saved);
}

void discard_saved(Block& block) {
    if (!block.saved) return;
    munmap(block.saved, ARENA_BYTES);
    block.saved = nullptr;
}

void swap_shared(Block* from, Block& to) {
    if (from) {
        check_shared();
        make_saved(*from);
    }
    for (const SharedVariable* variable : in_use) {
        if (from) memcpy(saved_copy(*from, variable->data), variable->data, variable->bytes);
        if (to.saved_valid) memcpy(variable->data, saved_copy(to, variable->data), variable->bytes);
        else poison(variable->data, variable->bytes);
    }
}

char* dynamic_shared() { return arena + FRONT; }

bool is_shared(const volatile void* pointer) { return uintptr_t(pointer) - uintptr_t(arena) < ARENA_BYTES; }

unsigned shared_address(const volatile void* pointer) {
    if (is_shared(pointer)) return (const char*)pointer - arena;
    for (int rank = 0; rank < cluster_size(); ++rank) {
        const Block* peer = running.block->cluster->blocks[rank];
        const uintptr_t offset = peer && peer->saved ? (const char*)pointer - peer->saved : -1;
        if (offset < ARENA_BYTES) return peer_address(offset, rank);
    }
    note_access(Access::unknown, 0, true);
    stop(Failure::address, "%p is taken for shared memory, but is not in it", pointer);
}

unsigned peer_address(unsigned address, int rank) {
    if (unsigned(rank) >= unsigned(cluster_size()))
        stop(Failure::address, "a cluster of %d blocks has no rank %d", cluster_size(), rank);
    return address % (1u << PEER_SHIFT) | unsigned(rank + 1) << PEER_SHIFT;
}

void* shared_pointer(unsigned address) {
    const int rank = int(address >> PEER_SHIFT) - 1;
    char* own = arena + address % (1u << PEER_SHIFT);
    if (rank < 0 || rank == cluster_rank()) return own;
    Block* peer = rank < cluster_size() ? running.block->cluster->blocks[rank] : nullptr;
    if (!peer)
        stop(Failure::address, "%s to the shared memory of the cluster's block %d, which has ended",
             note_access(Access::unknown, 0, true), rank);
    make_saved(*peer);
    return saved_copy(*peer, own);
}

// Asynchronous copies land as late as they may, or in the reverse order as early: each shows another race.

bool copies_land_early() { return running.schedule.reverse; }

void async_copy(void* to, const void* from, size_t bytes, size_t source_bytes) {
    Thread& thread = *running.thread;
    if (source_bytes) watch::strong((char*)from, source_bytes, {races::Op::copy_read}, __builtin_return_address(0));
    watch::strong((char*)to, bytes, {races::Op::copy_write}, __builtin_return_address(0));
    for (size_t done = 0; done < bytes; done += sizeof PendingCopy::content) {
        PendingCopy copy{(char*)to + done, unsigned(bytes - done < 16 ? bytes - done : 16), thread.copy_groups, {}};
        const size_t left = source_bytes > done ? source_bytes - done : 0;
        if (left >= 16) memcpy(copy.content, (const char*)from + done, 16);
        else if (left) memcpy(copy.content, (const char*)from + done, left);
        if (copies_land_early()) memcpy(copy.to, copy.content, copy.bytes);
        else thread.copies.add(copy);
    }
}

void async_commit() {
    ++running.thread->copy_groups;
    if (races::watching()) races::commit_group(watch::own_lane(), races::Group::copy);
}

void async_wait(int pending_groups) {
    Thread& thread = *running.thread;
    if (races::watching()) watch::finish_store(), races::wait_group(watch::own_lane(), races::Group::copy, pending_groups);
    size_t landed = 0;
    for (const PendingCopy& copy : thread.copies) {
        if (copy.group + pending_groups >= thread.copy_groups) break;
        memcpy(copy.to, copy.content, copy.bytes);
        ++landed;
    }
    if (landed) thread.copies.remove(0, landed);
}

void async_wait_all() {
    async_commit();
    async_wait(0);
}

}  // namespace gpukernel::emulator
