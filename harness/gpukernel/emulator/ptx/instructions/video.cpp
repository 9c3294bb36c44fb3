// Arithmetic on the bytes or the halves of a word (PTX ISA 9.7.18.2), without its selectors of parts.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

enum VideoOperation : u8 { ADDS, SUBTRACTS, AVERAGES, DIFFERS, KEEPS_LEAST, KEEPS_GREATEST, COMPARES };
static const char VIDEO_NAMES[] = "vadd2 vadd4 vsub2 vsub4 vavrg2 vavrg4 vabsdiff2 vabsdiff4 vmin2 vmin4 vmax2 vmax4 vset2 vset4";

struct Video {  // as the instruction's immediate
    VideoOperation operation;
    u8 bits, outcomes;  // of a part; those that make a comparison true
    bool has_sign[3];    // d, a and b
    bool saturates, accumulates;
};

static s32 on_parts(const Video& video, s32 a, s32 b) {
    switch (video.operation) {
        case ADDS: return a + b;
        case SUBTRACTS: return a - b;
        case AVERAGES: return (a + b + (a + b >= 0)) >> 1;
        case DIFFERS: return a < b ? b - a : a - b;
        case KEEPS_LEAST: return lesser(a, b);
        case KEEPS_GREATEST: return greater(a, b);
        default: return video.outcomes >> (a < b ? 0 : a == b ? 1 : 2) & 1;
    }
}

static SCALAR(on_each_part) {
    const Video video = as<Video>(instruction.offset);
    const s32 highest = (1 << (video.bits - video.has_sign[0])) - 1, lowest = video.has_sign[0] ? -highest - 1 : 0;
    u32 result = video.accumulates ? c : 0;
    for (int shift = 0; shift < 32; shift += video.bits) {
        const auto part = [&](u64 word, bool has_sign) -> s32 {
            return has_sign ? sign_extended(word >> shift, video.bits) : low_bits(word >> shift, video.bits);
        };
        const s32 value = on_parts(video, part(a, video.has_sign[1]), part(b, video.has_sign[2]));
        result += video.accumulates ? value : low_bits(video.saturates ? lesser(greater(value, lowest), highest) : value, video.bits) << shift;
    }
    return result;
}

DECODER(decode_video) {
    const int index = decoder.opcode.index_in(VIDEO_NAMES);
    Video video{VideoOperation(index / 2), u8(index % 2 ? 8 : 16)};
    for (int each = video.operation == COMPARES; each < 3; ++each) video.has_sign[each] = decoder.type(any_of(U32, S32)) == S32;
    if (video.operation == COMPARES) video.outcomes = 1 + decoder.require("lt eq le gt ne ge");
    video.saturates = decoder.has("sat");
    video.accumulates = decoder.has("add");
    decoder.expect(4);
    decoder.scalar(on_each_part, decoder.write(0, B32), decoder.read(1, B32), decoder.read(2, B32), decoder.read(3, B32)).offset = as<s64>(video);
}

const Opcode VIDEO_OPCODES[] = {
    {"vadd2", decode_video},  {"vadd4", decode_video},  {"vsub2", decode_video},     {"vsub4", decode_video},
    {"vavrg2", decode_video}, {"vavrg4", decode_video}, {"vabsdiff2", decode_video}, {"vabsdiff4", decode_video},
    {"vmin2", decode_video},  {"vmin4", decode_video},  {"vmax2", decode_video},     {"vmax4", decode_video},
    {"vset2", decode_video},  {"vset4", decode_video},  {}};

}  // namespace gpukernel::emulator::ptx
