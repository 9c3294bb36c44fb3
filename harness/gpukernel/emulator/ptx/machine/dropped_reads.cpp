// Finds the loads whose values have no effect, such as a prefetch past the last tile. A race on those does no harm.
//
// A run under Watch::trace records each warp's steps, and works out liveness backwards, lane by lane. The same run
// under Watch::sift then shows the race detector only the lanes whose values reach an address, a branch or memory.
#include "../instructions/lanewise.h"

namespace gpukernel::emulator::ptx {

constexpr size_t MAX_STEPS = 1 << 18, MAX_READS = 1 << 24;  // of a warp and of a run; past these, all are used

static bool is_select(const Instruction& instruction) { return instruction.pure == select_32 || instruction.pure == select_64; }

COLD void note_step(Warp& warp, const Instruction& instruction) {
    if (warp.worker->grid.schedule.watch != Watch::trace || warp.steps.size == MAX_STEPS) return;
    const Lanes active = warp.running & (*warp.at<Lanes>(instruction.guard) ^ instruction.guard_flip);
    warp.steps.add({&instruction, warp.running, active, is_select(instruction) ? *warp.at<Lanes>(instruction.operands[3]) : 0});
}

COLD Lanes lanes_that_use(const Instruction& instruction, Warp& warp) {
    if (*instruction.spelling != 'l' || instruction.order != WEAK) return WHOLE_WARP;  // all but ld, ldu and ldmatrix
    races::TracedReads& reads = races::traced_reads();
    if (warp.worker->grid.schedule.watch == Watch::trace) {
        if (reads.all.size == MAX_READS) return WHOLE_WARP;
        reads.all.add({&instruction, WHOLE_WARP});
        if (warp.steps.size < MAX_STEPS) warp.steps[warp.steps.size - 1].read = reads.all.size;
    } else if (reads.repeated < reads.all.size && reads.all[reads.repeated].instruction == &instruction) {
        return reads.all[reads.repeated++].used;
    } else {
        reads.all.size = 0;  // this run has taken another path
    }
    return WHOLE_WARP;
}

namespace {

struct Liveness {
    Lanes *registers, of_constants;

    Lanes& of(Operand operand) { return operand & IS_CONSTANT ? of_constants : registers[operand / storage_bytes(MASK)]; }

    // The lanes in which the result of a step is needed. Those that it writes have no need of the value before.
    Lanes written(Operand result, const Step& step) {
        const Lanes needed = of(result) & step.running;
        of(result) &= ~step.active;
        return needed;
    }

    COLD void undo_arithmetic(const Step& step, const Instruction& instruction) {
        const Lanes needed = written(instruction.operands[0], step);
        of(instruction.guard) |= needed;
        for (int index = 1; index < instruction.operand_count; ++index) {
            const Lanes chosen = !is_select(instruction) || index == 3 ? WHOLE_WARP : index == 1 ? step.selected : ~step.selected;
            of(instruction.operands[index]) |= needed & step.active & chosen;
        }
    }

    COLD void undo_effect(const Step& step, const Instruction& instruction) {
        const bool is_matrix = !strncmp(instruction.spelling, "ldmatrix", 8);
        const int results = step.read ? instruction.count : instruction.fresh_results;
        Lanes used = 0;
        for (int index = 0; index < results; ++index) {
            const Lanes needed = written(instruction.operands[index], step);
            used |= is_matrix && needed ? 0xffu << 8 * index : needed;  // eight lanes give each matrix's rows
        }
        if (step.read) races::traced_reads().all[step.read - 1].used = used;
        for (int index = results; index < instruction.operand_count; ++index) of(instruction.operands[index]) |= step.active;
        of(instruction.guard) |= step.running;
    }
};

}  // namespace

COLD void find_dropped_reads(Warp& warp) {
    const Kernel& kernel = warp.worker->grid.kernel;
    const size_t count = kernel.register_bytes / storage_bytes(MASK);
    Liveness live{new Lanes[count]()};
    for (size_t index = warp.steps.size < MAX_STEPS ? warp.steps.size : 0; index--;) {
        const Step& step = warp.steps[index];
        const Instruction& instruction = *step.instruction;
        if (instruction.pure || instruction.run == run_scalar) live.undo_arithmetic(step, instruction);
        else live.undo_effect(step, instruction);
        // A recursive call saves the registers, and gives them back later.
        if (kernel.routines.size > 1 && !strncmp(instruction.spelling, "call", 4)) memset(live.registers, 0xff, count * sizeof(Lanes));
    }
    delete[] live.registers;
    warp.steps.size = 0;
}

}  // namespace gpukernel::emulator::ptx
