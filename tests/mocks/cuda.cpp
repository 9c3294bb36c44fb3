// libcuda.so.1 for a machine with four H100s of 1 GiB. Memory is real; kernels only move a clock on.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <sstream>
#include <string>
#include <vector>

constexpr int CARDS = 4, INVALID_DEVICE = 101, NO_DEVICE = 100, NOT_INITIALIZED = 3;
constexpr size_t MEMORY = 1 << 30;
static std::vector<int> visible;
static bool started;

// Card 2 has the UUID GPU-22222222-..., and like the driver this stops at the first entry that names no card.
static int card_named(const std::string& name) {
  const std::string digit = name.rfind("GPU-", 0) == 0 ? name.substr(4, 1) : name;
  return digit.size() == 1 && digit[0] >= '0' && digit[0] < '0' + CARDS ? digit[0] - '0' : -1;
}

static int succeed() { return 0; }

extern "C" {

int cuInit(unsigned) {
  const char* wanted = getenv("CUDA_VISIBLE_DEVICES");
  std::stringstream names(wanted ? wanted : "0,1,2,3");
  for (std::string name; !started && getline(names, name, ',') && card_named(name) >= 0;) visible.push_back(card_named(name));
  started = true;
  return visible.empty() ? NO_DEVICE : 0;
}

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* found) {
  Dl_info self;
  dladdr((void*)cuInit, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_NOW), name);
  if (!*function) *function = (void*)succeed;
  if (found) *found = 0;
  return 0;
}

int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR", 0; }
int cuGetErrorString(int, const char** text) { return *text = "the mock refused", 0; }
int cuDeviceGetCount(int* count) { return *count = visible.size(), started ? 0 : NOT_INITIALIZED; }
int cuDeviceGet(int* card, unsigned index) { return index < visible.size() ? *card = visible[index], 0 : INVALID_DEVICE; }
int cuDeviceGetName(char* name, int room, int card) { return snprintf(name, room, "Mock %d", card), 0; }
int cuDeviceGetUuid(char* uuid, int card) { return memset(uuid, 0x11 * card, 16), 0; }
int cuDeviceTotalMem(size_t* bytes, int) { return *bytes = MEMORY, 0; }
int cuMemGetInfo(size_t* free, size_t* total) { return *free = *total = MEMORY, 0; }
int cuDevicePrimaryCtxRetain(void** context, int card) { return *context = (char*)4096 + card, 0; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { WARP_SIZE = 10, MULTIPROCESSORS = 16, L2_CACHE = 38, MAJOR = 75, SHARED_OPT_IN = 97 };
  *value = attribute == WARP_SIZE ? 32 : attribute == MULTIPROCESSORS ? 132 : attribute == L2_CACHE ? 1 << 20
         : attribute == MAJOR ? 9 : attribute == SHARED_OPT_IN ? 227 << 10 : 0;
  return 0;
}

// Mapped, as the heap of some Pythons lies below 4 GiB, where no card's memory does. The size goes in front.
int cuMemAlloc(char** memory, size_t bytes) {
  void* start = mmap(nullptr, bytes + 256, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return 2;
  return *(size_t*)start = bytes + 256, *memory = (char*)start + 256, 0;
}
int cuMemFree(char* memory) { return munmap(memory - 256, *(size_t*)(memory - 256)); }
int cuMemcpyAsync(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes), 0; }
int cuMemsetD8Async(void* to, unsigned char byte, size_t count) { return memset(to, byte, count), 0; }
int cuMemsetD32Async(unsigned* to, unsigned word, size_t count) {
  while (count--) *to++ = word;
  return 0;
}
int cuMemGetAllocationGranularity(size_t* bytes) { return *bytes = 2 << 20, 0; }
int cuMemAddressReserve(void** memory, size_t bytes) {
  return *memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), 0;
}
int cuMemMap(void* memory, size_t bytes) { return mprotect(memory, bytes, PROT_READ | PROT_WRITE); }
int cuMemAddressFree(void* memory, size_t bytes) { return munmap(memory, bytes); }

// `spin` takes its cycles at 2 GHz, `work` the microseconds in its first argument, and any other kernel 1.
// An event takes 3, which a timer must not count.
static double microseconds;
int cuModuleGetFunction(const char** function, void*, const char* name) { return *function = strdup(name), 0; }
int cuLaunchKernel(const char* name, int, int, int, int, int, int, int, void*, void** arguments) {
  static bool follows_work;  // is when another process gets the card, if MOCK_SHARED is set
  if (follows_work && getenv("MOCK_SHARED")) microseconds += 2000;
  follows_work = !strcmp(name, "work");
  if (!strcmp(name, "spin")) microseconds += *(long long*)arguments[0] / 2000.0;
  else microseconds += strcmp(name, "work") ? 1 : *(float*)arguments[0];
  return 0;
}
int cuEventCreate(double** event) { return *event = new double, 0; }
int cuEventRecord(double* event) { return *event = microseconds += 3, 0; }
int cuEventElapsedTime(float* milliseconds, double* start, double* end) { return *milliseconds = (*end - *start) / 1000, 0; }

int cuFuncGetAttribute(int* value, int attribute) { return *value = attribute == 0 ? 1024 : 0, 0; }
int cuOccupancyMaxActiveClusters(int* clusters) { return *clusters = 16, 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 1, 0; }
}
