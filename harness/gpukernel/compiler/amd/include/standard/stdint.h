// Names that hiprtc's built-in header has taken must keep its types, whichever release it is of.
#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
#if defined(__HIPCC_RTC__) && HIP_VERSION_MAJOR < 7
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
typedef long int64_t;
typedef unsigned long uint64_t;
#endif
typedef long intptr_t;
typedef unsigned long uintptr_t;
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-__INT_MAX__ - 1)
#define INT32_MAX __INT_MAX__
#define UINT32_MAX __UINT32_MAX__
#define INT64_MIN (-__LONG_MAX__ - 1)
#define INT64_MAX __LONG_MAX__
#define UINT64_MAX __UINT64_MAX__
