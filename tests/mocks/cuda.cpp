// libcuda.so.1 for a machine with four H100s of 1 GiB. Memory is real; kernels only move a clock on.
// It refuses what the real driver refuses, and any call that it does not know.
// MOCK_CAPABILITY, MOCK_DRIVER and MOCK_NO_PAGES make it another machine, and MOCK_FAULT a code that waits return.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

enum Error {
  INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201, NO_BINARY_FOR_GPU = 209, INVALID_HANDLE = 400, NOT_SUPPORTED = 801
};
#define REQUIRE(condition, error) if (!(condition)) return error
#define IN_CONTEXT REQUIRE(context, INVALID_CONTEXT)
#define ON_STREAM(stream) IN_CONTEXT; REQUIRE(size_t(stream) <= 2 || streams.count(stream), INVALID_HANDLE)

struct Function { std::string name; unsigned shared = 48 << 10; };
struct Event { double microseconds = -1; };

constexpr int CARDS = 4;
constexpr size_t MEMORY = 1 << 30, PAGE = 2 << 20, SHARED_MEMORY = 227 << 10;
static std::vector<int> visible;
static bool started;
static thread_local void* context;
static std::set<void*> streams;
static std::map<char*, size_t> mapped;
static double microseconds;

static int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
static int refuse() { return NOT_SUPPORTED; }

// Card 2 has the UUID GPU-22222222-..., and like the driver this stops at the first entry that names no card.
static int card_named(const std::string& name) {
  const std::string digit = name.rfind("GPU-", 0) == 0 ? name.substr(4, 1) : name;
  return digit.size() == 1 && digit[0] >= '0' && digit[0] < '0' + CARDS ? digit[0] - '0' : -1;
}

static bool is_mapped(const void* start, size_t bytes) {
  auto after = mapped.upper_bound((char*)start);
  return after != mapped.begin() && (--after, (char*)start + bytes <= after->first + after->second);
}

template <class T> static int fill(T* to, T value, size_t count, void* stream) {
  ON_STREAM(stream);
  REQUIRE(size_t(to) % sizeof(T) == 0 && is_mapped(to, count * sizeof(T)), INVALID_VALUE);
  while (count--) *to++ = value;
  return 0;
}

extern "C" {

int cuInit(unsigned) {
  const char* wanted = getenv("CUDA_VISIBLE_DEVICES");
  std::stringstream names(wanted ? wanted : "0,1,2,3");
  for (std::string name; !started && getline(names, name, ',') && card_named(name) >= 0;) visible.push_back(card_named(name));
  started = true;
  return visible.empty() ? NO_DEVICE : 0;
}

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long long, int* found) {
  Dl_info self;
  dladdr((void*)cuInit, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_NOW), name);
  if (!*function) *function = (void*)refuse;
  if (version > setting("MOCK_DRIVER", 13000)) *function = nullptr;
  if (found) *found = !*function;
  return 0;
}

int cuDriverGetVersion(int* version) { return *version = setting("MOCK_DRIVER", 13000), 0; }
int cuGetErrorName(int code, char** name) { return asprintf(name, "CUDA_ERROR_%d", code) < 0; }
int cuGetErrorString(int, const char** text) { return *text = "the mock refused", 0; }
int cuDeviceGetCount(int* count) { return *count = visible.size(), started ? 0 : NOT_INITIALIZED; }
int cuDeviceGet(int* card, unsigned index) { return index < visible.size() ? *card = visible[index], 0 : INVALID_DEVICE; }
int cuDeviceGetName(char* name, int room, int card) { return snprintf(name, room, "Mock %d", card), 0; }
int cuDeviceGetUuid(char* uuid, int card) { return memset(uuid, 0x11 * card, 16), 0; }
int cuDeviceTotalMem(size_t* bytes, int) { return *bytes = MEMORY, 0; }
int cuMemGetInfo(size_t* free, size_t* total) { IN_CONTEXT; return *free = *total = MEMORY, 0; }
int cuDevicePrimaryCtxRetain(void** primary, int card) { return *primary = (char*)4096 + card, 0; }
int cuCtxSetCurrent(void* current) { return context = current, 0; }
int cuCtxSynchronize() { IN_CONTEXT; return setting("MOCK_FAULT", 0); }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { WARP_SIZE = 10, MULTIPROCESSORS = 16, L2_CACHE = 38, MAJOR = 75, MINOR = 76, SHARED_OPT_IN = 97, PAGES = 102 };
  const int capability = setting("MOCK_CAPABILITY", 90);
  const std::map<int, int> known = {{WARP_SIZE, 32}, {MULTIPROCESSORS, 132}, {L2_CACHE, 1 << 20}, {MAJOR, capability / 10},
                                    {MINOR, capability % 10}, {SHARED_OPT_IN, SHARED_MEMORY}, {PAGES, !getenv("MOCK_NO_PAGES")}};
  REQUIRE(known.count(attribute), INVALID_VALUE);
  return *value = known.at(attribute), 0;
}

// Mapped, as the heap of some Pythons lies below 4 GiB, where no card's memory does.
int cuMemAlloc(char** memory, size_t bytes) {
  IN_CONTEXT;
  REQUIRE(bytes, INVALID_VALUE);
  REQUIRE(bytes <= MEMORY, OUT_OF_MEMORY);
  *memory = (char*)mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mapped[*memory] = bytes, 0;
}
int cuMemFree(char* memory) {
  IN_CONTEXT;
  REQUIRE(mapped.count(memory), INVALID_VALUE);
  return munmap(memory, mapped.extract(memory).mapped());
}
int cuMemcpyAsync(void* to, const void* from, size_t bytes, void* stream) {
  ON_STREAM(stream);
  REQUIRE(!bytes || is_mapped(to, bytes) || is_mapped(from, bytes), INVALID_VALUE);
  return memmove(to, from, bytes), 0;
}
struct Side { size_t x, y; int type; char *host, *device, *array; size_t pitch; };
struct Rows { Side from, to; size_t width, count; };
int cuMemcpy2DAsync(const Rows* rows, void* stream) {
  REQUIRE(rows->width <= rows->from.pitch && rows->width <= rows->to.pitch, INVALID_VALUE);
  const auto start = [](const Side& side, size_t row) { return (side.type == 1 ? side.host : side.device) + row * side.pitch; };
  for (size_t row = 0; row < rows->count; ++row)
    if (int error = cuMemcpyAsync(start(rows->to, row), start(rows->from, row), rows->width, stream)) return error;
  return 0;
}
int cuMemsetD8Async(unsigned char* to, unsigned char value, size_t count, void* stream) { return fill(to, value, count, stream); }
int cuMemsetD16Async(unsigned short* to, unsigned short value, size_t count, void* stream) { return fill(to, value, count, stream); }
int cuMemsetD32Async(unsigned* to, unsigned value, size_t count, void* stream) { return fill(to, value, count, stream); }

int cuMemGetAllocationGranularity(size_t* bytes) { return *bytes = PAGE, getenv("MOCK_NO_PAGES") ? NOT_SUPPORTED : 0; }
int cuMemCreate(size_t* pages, size_t bytes) { return *pages = bytes, !bytes || bytes % PAGE ? INVALID_VALUE : 0; }
int cuMemRelease(size_t) { return 0; }
int cuMemAddressReserve(void** memory, size_t bytes) {
  REQUIRE(bytes % PAGE == 0, INVALID_VALUE);
  return *memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), 0;
}
int cuMemMap(char* memory, size_t bytes, size_t, size_t pages) { return bytes == pages ? mapped[memory] = bytes, 0 : INVALID_VALUE; }
int cuMemSetAccess(void* memory, size_t bytes) { return is_mapped(memory, bytes) ? mprotect(memory, bytes, PROT_READ | PROT_WRITE) : INVALID_VALUE; }
int cuMemUnmap(char* memory, size_t) { return mapped.erase(memory) ? 0 : INVALID_VALUE; }
int cuMemAddressFree(void* memory, size_t bytes) { return munmap(memory, bytes); }

int cuStreamCreate(void** stream) { IN_CONTEXT; return streams.insert(*stream = mmap(nullptr, 1, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), 0; }
int cuStreamDestroy(void* stream) { return streams.erase(stream) ? 0 : INVALID_HANDLE; }
int cuStreamSynchronize(void* stream) { ON_STREAM(stream); return cuCtxSynchronize(); }
int cuStreamWaitEvent(void* stream, Event*) { ON_STREAM(stream); return 0; }

// CUDA 13 began a new version of the ELF ABI, which moved the architecture in the flags.
int cuModuleLoadData(void** module, unsigned char* image) {
  IN_CONTEXT;
  REQUIRE(!memcmp(image, "\177ELF", 4), INVALID_IMAGE);
  const bool is_new = image[8] >= 8;
  const int built = image[48 + is_new], card = setting("MOCK_CAPABILITY", 90);
  REQUIRE(!is_new || setting("MOCK_DRIVER", 13000) >= 12080, INVALID_IMAGE);
  REQUIRE(built / 10 == card / 10 && built <= card, NO_BINARY_FOR_GPU);
  return *module = image, 0;
}
int cuModuleGetFunction(Function** function, void*, const char* name) { IN_CONTEXT; return *function = new Function{name}, 0; }
int cuFuncGetAttribute(int* value, int attribute, Function* function) {
  enum { MAX_THREADS = 0, MAX_DYNAMIC_SHARED = 8 };
  return *value = attribute == MAX_THREADS ? 1024 : attribute == MAX_DYNAMIC_SHARED ? function->shared : 0, 0;
}
int cuFuncSetAttribute(Function* function, int, unsigned shared) { return shared <= SHARED_MEMORY ? function->shared = shared, 0 : INVALID_VALUE; }
int cuOccupancyMaxActiveClusters(int* clusters) { return *clusters = 16, 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 1, 0; }
int cuTensorMapEncodeTiled(void*, int, unsigned rank, size_t address, size_t*, size_t* strides, unsigned* box) {
  REQUIRE(rank >= 1 && rank <= 5 && address % 16 == 0, INVALID_VALUE);
  for (unsigned axis = 0; axis < rank; ++axis) REQUIRE(box[axis] - 1 < 256 && (!axis || strides[axis - 1] % 16 == 0), INVALID_VALUE);
  return 0;
}

// `spin` takes its cycles at 2 GHz, `work` the microseconds in its first argument, and any other kernel 1.
// An event takes 3, which a timer must not count.
int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z, unsigned shared,
                   void* stream, void** arguments) {
  ON_STREAM(stream);
  REQUIRE(gx && gy - 1 < 65535 && gz - 1 < 65535 && x * y * z - 1 < 1024 && z <= 64 && shared <= function->shared, INVALID_VALUE);
  static bool follows_work;  // is when another process gets the card, if MOCK_SHARED is set
  if (follows_work && getenv("MOCK_SHARED")) microseconds += 2000;
  follows_work = function->name == "work";
  if (function->name == "spin") microseconds += *(long long*)arguments[0] / 2000.0;
  else microseconds += follows_work ? *(float*)arguments[0] : 1;
  return 0;
}
struct Config { unsigned grid[3], block[3], shared; void* stream; };
int cuLaunchKernelEx(const Config* config, Function* function, void** arguments) {
  const auto &[grid, block, shared, stream] = *config;
  return cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared, stream, arguments);
}

int cuEventCreate(Event** event) { IN_CONTEXT; return *event = new Event, 0; }
int cuEventDestroy(Event* event) { return delete event, 0; }
int cuEventRecord(Event* event, void* stream) { ON_STREAM(stream); return event->microseconds = microseconds += 3, 0; }
int cuEventSynchronize(Event*) { return cuCtxSynchronize(); }
int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  REQUIRE(start->microseconds >= 0 && end->microseconds >= 0, INVALID_HANDLE);
  return *milliseconds = (end->microseconds - start->microseconds) / 1000, 0;
}
}
