// Branches, calls and ways to end (PTX ISA 9.7.12).
#include "../reader/body.h"
#include "calls.h"

namespace gpukernel::emulator::ptx {

// A long loop yields now and then, since it may be waiting in a way that we do not recognise.
COLD static void end_slice(const Instruction& instruction, Warp& warp, Lanes lanes) {
    warp.worker->slice = SLICE;
    warp.block->cluster->idle_polls += warp.worker->grid.kernel.communicates;
    warp.leave_for(instruction.target, lanes, Group::YIELDED);
}

static HANDLER(branch) {
    if (instruction.target <= &instruction && !--warp.worker->slice) end_slice(instruction, warp, lanes);
    else if (lanes == warp.running) warp.next = instruction.target;
    else warp.leave_for(instruction.target, lanes, Group::READY);
}

static HANDLER(branch_by_index) {
    FOR_LANES(lane, lanes) {
        const u64 index = warp.get(instruction.operands[0], lane);
        if (index >= u64(instruction.offset))
            FAIL(warp, lane, Failure::other, "a branch to target %zu of %d", index, int(instruction.offset));
        const Instruction* target = ((const Instruction* const*)instruction.detail)[index];
        warp.leave_for(target, bit(lane), target <= &instruction ? Group::YIELDED : Group::READY);
    }
}

static HANDLER(end) { warp.end_lanes(lanes); }
static HANDLER(trap) { FAIL(warp, first_lane(lanes), Failure::trap, "the kernel trapped"); }
HANDLER(run_refusal) { stop(Failure::unsupported, "%s", (const char*)instruction.detail); }

// A wait that backs off must not use up a deadline, but a kernel that only sleeps may.
static HANDLER(doze) {
    const u64 asked = lesser<u64>(warp.get(instruction.operands[0], first_lane(lanes)), 1000000);
    warp.worker->clock += warp.worker->fruitless_polls ? lesser<u64>(asked, 64) : asked;
    warp.block->cluster->idle_polls += warp.worker->grid.kernel.communicates && !warp.last_poll;
    warp.leave_for(&instruction + 1, warp.running, Group::YIELDED);
}

// Calls. A callee's frame follows its caller's in the lane's local memory, and starts with this.

struct CallRecord {
    u32 caller_frame, call;  // the latter is an index in the code
    u32 callee, saved;       // an index in the routines; where its registers are kept if it was already running, or 0
};
static_assert(sizeof(CallRecord) == FRAME_STEP);

static bool is_running(const char* stack, u32 frame, u32 routine) {
    for (; frame; frame = ((const CallRecord*)(stack + frame))->caller_frame)
        if (((const CallRecord*)(stack + frame))->callee == routine) return true;
    return false;
}

static u32 callee_of(const Instruction& instruction, Warp& warp, int lane) {
    const Kernel& kernel = warp.worker->grid.kernel;
    const u64 address = warp.get(instruction.operands[0], lane);
    for (u32 index = 1; index < kernel.routines.size; ++index)
        if (address == (FUNCTION_WINDOW | u64(kernel.routines[index]->function))) return index;
    FAIL(warp, lane, Failure::address, "illegal address: a call through %#zx, which is no function", address);
}

static HANDLER(call) {
    const Call& site = *(const Call*)instruction.detail;
    const Kernel& kernel = warp.worker->grid.kernel;
    FOR_LANES(lane, lanes) {
        const u32 index = callee_of(instruction, warp, lane), frame = warp.get(FRAME, lane);
        const Routine& callee = *kernel.routines[index];
        const List<Variable*>& parameters = callee.function->parameters;
        char* stack = stack_of(warp, lane);
        const u32 free_space = frame + greater(site.caller->frame_bytes, FRAME_STEP);
        const u32 saved = is_running(stack, frame, index) ? free_space : 0;
        const u32 next = round_up(free_space + (saved ? callee.registers.size * sizeof(u64) : 0), GRANULE / 4);
        if (next + callee.frame_bytes > kernel.stack_bytes)
            FAIL(warp, lane, Failure::other, "stack overflow: a thread has %u KiB of local memory", kernel.stack_bytes >> 10);
        if (parameters.size != site.arguments.size)
            FAIL(warp, lane, Failure::other, "%.*s takes %zu arguments, not %zu", SHOWN(callee.function->name), parameters.size, site.arguments.size);
        for (size_t position = 0; saved && position < callee.registers.size; ++position)
            ((u64*)(stack + saved))[position] = warp.get(callee.registers[position], lane);
        fill_words(stack + next, callee.frame_bytes, poison_of(warp));
        *(CallRecord*)(stack + next) = {frame, u32(&instruction - kernel.code.items), index, saved};
        for (size_t position = 0; position < parameters.size; ++position)
            memcpy(stack + next + parameters[position]->address, stack + frame + site.arguments[position]->address,
                   lesser(parameters[position]->bytes, site.arguments[position]->bytes));
        warp.set(FRAME, lane, next);
        warp.leave_for(&kernel.code[callee.entry], bit(lane), Group::READY);
    }
}

static HANDLER(return_from_call) {
    const Kernel& kernel = warp.worker->grid.kernel;
    const Routine& callee = *(const Routine*)instruction.detail;
    FOR_LANES(lane, lanes) {
        char* stack = stack_of(warp, lane);
        const u32 frame = warp.get(FRAME, lane);
        const CallRecord record = *(const CallRecord*)(stack + frame);
        if (record.call >= kernel.code.size || kernel.code[record.call].run != call || record.caller_frame >= frame || record.saved >= frame)
            FAIL(warp, lane, Failure::address, "a write outside a local array has damaged the thread's stack");
        const Call& site = *(const Call*)kernel.code[record.call].detail;
        const List<Variable*>& results = callee.function->results;
        for (size_t position = 0; position < lesser(results.size, site.results.size); ++position)
            memcpy(stack + record.caller_frame + site.results[position]->address, stack + frame + results[position]->address,
                   lesser(results[position]->bytes, site.results[position]->bytes));
        for (size_t position = 0; record.saved && position < callee.registers.size; ++position)
            warp.set(callee.registers[position], lane, ((u64*)(stack + record.saved))[position]);
        warp.set(FRAME, lane, record.caller_frame);
        warp.leave_for(&kernel.code[record.call + 1], bit(lane), Group::READY);
    }
}

COLD static void read_call_list(Decoder& decoder, const Argument& list, List<const Variable*>& variables) {
    for (const Argument* item = list.items; item; item = item->next) {
        if (item->form != Argument::VARIABLE || item->variable->space != PARAMETER) decoder.lacking();
        if (!is_in_frame(decoder, *item->variable)) decoder.malformed("a kernel's own parameter cannot be passed on");
        variables.add(item->variable);
    }
}

DECODER(decode_call) {
    decoder.has("uni");
    Call& site = *new Call{&decoder.routine()};
    decoder.common.detail = &site;
    int position = 0;
    if (decoder[0].form == Argument::LIST) read_call_list(decoder, decoder[position++], site.results);
    const Argument& target = decoder[position++];
    if (position < decoder.count() && decoder[position].form == Argument::LIST) read_call_list(decoder, decoder[position], site.arguments);
    if (target.form == Argument::FUNCTION && !target.function->body) return decode_system_call(decoder, *target.function, site);
    if (target.form == Argument::FUNCTION && target.function->is_kernel) decoder.malformed("a kernel cannot be called");
    for (Function* function : decoder.kernel.module->functions) {  // a pointer may lead to any of them
        const bool is_candidate = target.form == Argument::FUNCTION ? function == target.function : function->body && !function->is_kernel;
        if (is_candidate) decoder.routine_of(*function);
    }
    decoder.add(decoder.read(target, U64));
    decoder.emit(call);
}

COLD void decode_return(Decoder& decoder) {
    decoder.has("uni");
    decoder.expect(0);
    decoder.emit(decoder.routine().function->is_kernel || decoder.opcode.is("exit") ? end : return_from_call).detail = &decoder.routine();
}

DECODER(decode_branch) {
    decoder.has("uni");
    decoder.expect(1);
    decoder.emit(branch);
    decoder.branch_to(decoder[0].name);
}

DECODER(decode_branch_by_index) {
    decoder.ignore("idx uni");
    decoder.expect(2);
    decoder.add(decoder.read(0, U32));
    decoder.emit(branch_by_index);
    decoder.branch_to_list(decoder[1].name);
}

DECODER(decode_trap) { decoder.emit(trap); }

DECODER(decode_sleep) {
    decoder.expect(1);
    decoder.add(decoder.read(0, decoder.type(any_of(U32))));
    decoder.emit(doze);
}

const Opcode CONTROL_OPCODES[] = {{"bra", decode_branch},  {"ret", decode_return},          {"exit", decode_return},
                                  {"call", decode_call},   {"brx", decode_branch_by_index}, {"trap", decode_trap},
                                  {"brkpt", decode_trap},  {"nanosleep", decode_sleep},     {}};

}  // namespace gpukernel::emulator::ptx
