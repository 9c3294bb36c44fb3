// Begins and ends the watch on a launch, and compares it with the work of other streams that may overlap it.
#include "state.h"

namespace gpukernel::emulator::races {

constexpr size_t MAX_TRACES = 16;
static List<Trace*> traces;  // oldest first
static List<Block*> spare_blocks;
static Table<unsigned> site_numbers;
static thread_local List<Range> own_inputs;
static thread_local TracedReads own_reads;

bool watching() { return state.trace; }

const List<Range>& inputs() { return own_inputs; }

TracedReads& traced_reads() { return own_reads; }

EXPORT int gpukernel_set_inputs(const Range* ranges, size_t count) {
    for (own_inputs.size = 0; own_inputs.size < count;) own_inputs.add(*ranges++);
    return SUCCESS;
}

static void drop_inputs_in(const Page& page) {
    for (size_t index = own_inputs.size; index--;) {
        const Range input = own_inputs[index];
        if (page.start < input.start + input.bytes && input.start < page.start + Page::BYTES) own_inputs.remove(index);
    }
}

// Unrolled copies of one line get one number.
unsigned number_site(const Site& site) {
    Instruction instruction{site};
    instruction.file = interned(site.file ? site.file : "");
    const char* suffix = strrchr(instruction.file, '.');
    instruction.is_tritons = suffix && !strcmp(suffix, ".py");
    const uintptr_t kind = ((int(site.op) * 4 + int(site.scope)) * 2 + site.is_volatile) * 512 + site.bytes;
    unsigned& number = site_numbers[(uintptr_t(instruction.file) * 0x9e3779b97f4a7c15 + site.line) * 0xbf58476d1ce4e5b9 + kind];
    List<Instruction>& instructions = state.trace->instructions;
    if (!number && instructions.size == 1 << Stamp::SITE_BITS) return skip("the kernel has more than 16,383 memory instructions"), 0;
    if (!number) number = instructions.size, instructions.add(instruction);
    site.launch = state.serial;
    return site.number = number;
}

Block* begin_block(uint3 index, const char* shared, size_t shared_bytes) {
    Block& block = spare_blocks.size ? *spare_blocks[--spare_blocks.size] : *new Block();
    if (!state.filling) state.filling = new Cluster();
    (block.cluster = state.filling)->blocks.add(&block);
    if (++block.cluster->live == state.cluster_size) state.filling = nullptr;
    block.number = state.trace->blocks.size;
    block.first_thread = block.number << numbering.shift;
    block.shared = block.alias = shared;
    block.shared_bytes = shared_bytes;
    block.now = 1;
    block.is_never_quiet = state.cluster_size > 1 || state.watch == Watch::explain;
    block.is_quiet = !block.is_never_quiet;
    state.trace->blocks.add(index);
    state.blocks.add(&block);
    return &block;
}

void show_to_peers(Block* block, const char* shared) { block->alias = shared; }

static void recycle(Block& block) {
    for (Details* details : block.details) block.threads[details->rank].details = nullptr, delete details;
    for (unsigned rank = 0; block.has_clocks && rank < numbering.threads; ++rank) block.threads[rank].known = {};
    for (unsigned first = 0; first < numbering.threads; first += state.lanes) renew(warp_of(block, first));
    block.details.size = block.log.size = 0;
    block.shadow.clear();
    renew<BlockState>(block);
    size_t index = state.blocks.size - 1;
    while (state.blocks[index] != &block) --index;
    state.blocks.remove(index);
    spare_blocks.add(&block);
}

// Its peers may still name its memory, so a cluster goes as a whole.
static void recycle(Cluster* cluster) {
    for (Block* block : cluster->blocks) recycle(*block);
    free(cluster->blocks.items);
    delete cluster;
}

void end_block(Block* block) {
    if (state.active) check_departure(*block);
    if (!--block->cluster->live) recycle(block->cluster);
}

void name_shared(size_t offset, size_t bytes, const char* name, unsigned element_bytes) {
    state.variables.add({offset, bytes, name, element_bytes, true});
}

void name_global(const void* start, size_t bytes, const char* name) {
    state.variables.add({uintptr_t(start), bytes, name, 0, false});
}

// Across streams

static bool overlaps(const Trace& earlier) { return !state.trace->position.follows(earlier.position); }

static void keep_content(Page& page) {
    for (const Trace* earlier : traces) {
        const Page* other = overlaps(*earlier) ? earlier->global.find(page.start) : nullptr;
        if (other && other->planes[WRITE] && !page.before) page.before = (char*)memcpy(malloc(Page::BYTES), (void*)page.start, Page::BYTES);
    }
}

static void compare(const Trace& earlier, const Page& theirs, const Page& ours) {
    const unsigned step = 1 << (theirs.shift < ours.shift ? theirs.shift : ours.shift);
    for (int one : {WRITE, STRONG_WRITES, READS, STRONG_READS}) {
        for (int other : {WRITE, STRONG_WRITES, READS, STRONG_READS}) {
            if (!theirs.planes[one] || !ours.planes[other] || (one >= READS && other >= READS)) continue;
            for (unsigned at = 0; at < Page::BYTES; at += step) {
                const Stamp first = theirs.planes[one][at >> theirs.shift], second = ours.planes[other][at >> ours.shift];
                if (!first || !second) continue;
                if (earlier.instructions[first.site()].scope == Scope::gpu && instruction_of(second).scope == Scope::gpu) continue;
                if (one == WRITE && other == WRITE && ours.before && !memcmp(ours.before + at, (char*)ours.start + at, step)) continue;
                return report(Kind::streams, {nullptr, ours.start + at}, first, second, &earlier);
            }
        }
    }
}

void begin_launch(const Launch& launch, Watch watch) {
    if (watch == Watch::off) return;
    const size_t threads = volume(launch.block), blocks = volume(launch.grid);
    numbering.threads = threads;
    numbering.groups = unit_rank(UNITS) / 32;
    numbering.shift = 32 - __builtin_clz(unit_rank(UNITS) - 1);
    for (numbering.root_level = 1; blocks > size_t(1) << 4 * (numbering.root_level - 1);) ++numbering.root_level;
    ++state.serial;
    state.watch = watch;
    state.active = true;
    state.has_releases = false;
    state.in_step = launch.module->amd;
    state.lanes = launch.module->lanes;
    state.cluster_size = volume(launch.cluster);
    state.trace = new Trace{interned(launch.name), launch.block, numbering, current_position()};
    state.trace->instructions.add({{""}});
    state.inputs = &own_inputs;
    state.trace->global.on_first_use = [](Page& page) { drop_inputs_in(page), keep_content(page); };
    if (blocks > size_t(1) << (Stamp::THREAD_BITS - numbering.shift)) skip("the grid has too many threads");
}

void end_launch() {
    if (!state.trace) return;
    for (size_t index = 0; state.active && index < traces.size; ++index) {
        const Trace& earlier = *traces[index];
        if (!overlaps(earlier)) continue;
        state.trace->global.each([&](const Page& page) {
            if (const Page* other = earlier.global.find(page.start)) compare(earlier, *other, page);
        });
    }
    settle_reports();
    while (state.blocks.size) recycle(state.blocks[state.blocks.size - 1]->cluster);
    while (spare_blocks.size > MAX_CLUSTER) {
        Block* block = spare_blocks[--spare_blocks.size];
        free(block->log.items), free(block->details.items), delete block;
    }
    state.filling = nullptr;
    state.variables.size = 0;
    state.released.clear();
    state.grid_barrier = {};
    site_numbers.clear();
    traces.add(state.trace);
    state.trace = nullptr;
    state.active = false;
    forget_finished_work();
}

void forget_finished_work() {
    for (size_t index = traces.size; index--;) {
        const bool is_old = traces.size - index > MAX_TRACES || shadow_bytes > MAX_SHADOW_BYTES / 2;
        if (!is_old && may_be_overlapped(traces[index]->position)) continue;
        delete traces[index];
        traces.remove(index);
    }
}

void note_transfer(const Copy& copy, Watch watch) {
    static const Module module{"", false, 0, 0, 32};
    static const Site read{"", 0, Op::load}, write{"", 0, Op::store};
    if (watch == Watch::off || !may_be_overlapped(current_position())) return;
    begin_launch({&module, copy.from ? "a copy" : "a memset"}, watch);
    const Lanes lane{begin_block({}, nullptr, 0), 0, 1};
    for (size_t row = 0; row < copy.rows; ++row) {
        if (copy.from) access_range(lane, read, (const char*)copy.from + row * copy.from_pitch, copy.width);
        access_range(lane, write, (const char*)copy.to + row * copy.to_pitch, copy.width);
    }
}

}  // namespace gpukernel::emulator::races
