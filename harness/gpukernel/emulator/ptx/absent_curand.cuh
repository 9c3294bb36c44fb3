// In place of curand_kernel.h, where that is not installed. A kernel that draws a number skips the test.
#pragma once

struct curandStateXORWOW { unsigned long long words[6]; };
struct curandStateMRG32k3a { unsigned long long words[6]; };
struct curandStatePhilox4_32_10 { uint4 words[4]; };
typedef curandStateXORWOW curandState, curandState_t, curandStateXORWOW_t;
typedef curandStateMRG32k3a curandStateMRG32k3a_t;
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;

#define GPUKERNEL_CURAND(Result, name)                                                                       \
    template <class... Arguments> __device__ Result name(Arguments...) {                                     \
        asm volatile(".pragma \"gpukernel: " #name " needs cuRAND's headers: pip install nvidia-curand\";"); \
        return Result();                                                                                     \
    }
#define GPUKERNEL_CURAND_REALS(name)                                                                     \
    GPUKERNEL_CURAND(float, name) GPUKERNEL_CURAND(float2, name##2) GPUKERNEL_CURAND(float4, name##4)    \
    GPUKERNEL_CURAND(double, name##_double) GPUKERNEL_CURAND(double2, name##2_double)

GPUKERNEL_CURAND(void, curand_init)
GPUKERNEL_CURAND(void, skipahead)
GPUKERNEL_CURAND(void, skipahead_sequence)
GPUKERNEL_CURAND(unsigned, curand)
GPUKERNEL_CURAND(uint4, curand4)
GPUKERNEL_CURAND(unsigned, curand_poisson)
GPUKERNEL_CURAND_REALS(curand_uniform)
GPUKERNEL_CURAND_REALS(curand_normal)
GPUKERNEL_CURAND_REALS(curand_log_normal)
