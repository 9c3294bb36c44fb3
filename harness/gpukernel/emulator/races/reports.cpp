// Collects what was found, once for each pair of instructions, until Python takes it.
#include "state.h"

namespace gpukernel::emulator::races {

// As in reports.py.
struct Side {
    const char *kernel, *file;
    unsigned line, op, scope, bytes, is_unit;
    uint3 block, thread;
};

enum class Distance { warp, block, cluster, grid };

struct Report {
    Kind kind;
    Distance distance;
    unsigned is_shared, element_bytes;
    const char* variable;  // or, if the watch was skipped, why
    uintptr_t address;     // within the variable, if there is one
    Side earlier, later;
};

struct Found {
    Report report;
    Stamp earlier, later;
};

constexpr size_t MAX_REPORTS = 256;
static List<Found> found;  // in this launch
static Table<unsigned> reported;  // its place in `found`, from 1
static thread_local List<Report> reports;

const char* interned(const char* text) {
    static Table<const char*> texts;
    uintptr_t hash = 0;
    for (const char* at = text; *at; ++at) hash = (hash ^ *at) * 0x100000001b3;
    const char*& known = texts[hash];
    return known ? known : known = strdup(text);
}

static Side side_of(Stamp stamp, const Trace& trace) {
    const Instruction& site = trace.instructions[stamp.site()];
    const unsigned block = stamp.thread() >> trace.numbering.shift, rank = stamp.thread() - (block << trace.numbering.shift);
    const dim3 sizes = trace.block;
    return {trace.name, site.file, site.line, unsigned(site.op), unsigned(site.scope), site.bytes, rank >= trace.numbering.threads,
            trace.blocks[block], {rank % sizes.x, rank / sizes.x % sizes.y, rank / sizes.x / sizes.y}};
}

static Distance distance_between(Stamp one, Stamp other) {
    if (one.block() == other.block()) return (one.rank() ^ other.rank()) < state.lanes ? Distance::warp : Distance::block;
    return one.block() / state.cluster_size == other.block() / state.cluster_size ? Distance::cluster : Distance::grid;
}

void report(Kind kind, Place place, Stamp earlier, Stamp later, const Trace* earlier_trace) {
    if (!state.active) return;
    // The threads that lie furthest apart show which barrier is missing.
    unsigned& known = reported[(uintptr_t(kind) << 16 | earlier.site()) << 16 | later.site()];
    const Distance distance = distance_between(earlier, later);
    if (known && found[known - 1].report.distance >= distance) return;
    Report report{kind, distance, place.owner != nullptr, 0, nullptr, place.address,
                  side_of(earlier, *earlier_trace), side_of(later, *state.trace)};
    for (const Variable& variable : state.variables) {
        if (variable.is_shared != report.is_shared || place.address - variable.start >= variable.bytes) continue;
        report.variable = interned(variable.name);
        report.element_bytes = variable.element_bytes;
        report.address = place.address - variable.start;
    }
    if (!known) found.add({}), known = found.size;
    found[known - 1] = {report, earlier, later};
}

void skip(const char* reason, bool is_unsound) {
    if (!state.active) return;
    state.active = false;
    if (is_unsound) found.size = 0;
    found.add({{Kind::skipped, {}, 0, 0, reason, 0, {state.trace->name}, {state.trace->name}}});
}

static bool has_replicas(const Instruction& load) {
    return load.has_replicas || (load.reloaded_by && has_replicas(state.trace->instructions[load.reloaded_by]));
}

// Some patterns look like races until the rest of the launch has been seen.
static bool is_tolerated(const Found& each) {
    if (each.report.kind == Kind::streams) return false;
    const Instruction &one = instruction_of(each.earlier), &other = instruction_of(each.later);
    if (each.report.kind == Kind::in_step) return one.polls || other.polls;
    // Instructions are numbered as they first run, so this load is one that the store follows in the program.
    const bool is_load_first = each.earlier.site() < each.later.site();
    const Instruction &load = is_load_first ? one : other, &store = is_load_first ? other : one;
    if (has_replicas(load) && store.op == Op::store && !each.report.is_shared && each.report.distance <= Distance::block) return true;
    return (one.precedes_atomic && other.scope != Scope::none) || (other.precedes_atomic && one.scope != Scope::none);
}

void settle_reports() {
    for (const Found& each : found)
        if (!is_tolerated(each) && reports.size < MAX_REPORTS) reports.add(each.report);
    found.size = 0;
    reported.clear();
}

// They stay where they are until the next launch.
EXPORT int gpukernel_take_races(const Report** first, size_t* count) {
    *first = reports.items;
    *count = reports.size;
    reports.size = 0;
    return SUCCESS;
}

}  // namespace gpukernel::emulator::races
