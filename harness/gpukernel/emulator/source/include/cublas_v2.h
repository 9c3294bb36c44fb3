// Enough of cuBLAS for a file that uses it beside its own kernels. A call that would compute skips the test.
#pragma once
#include <cuda_bf16.h>

typedef struct cublasContext* cublasHandle_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT, CUBLAS_GEMM_DFALT, CUBLAS_GEMM_DEFAULT_TENSOR_OP };
enum cublasComputeType_t { CUBLAS_COMPUTE_16F, CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF,
                           CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32I };
typedef enum cudaDataType_t { CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF, CUDA_R_8I, CUDA_R_32I } cudaDataType;

inline cublasStatus_t cublasCreate(cublasHandle_t* handle) { return *handle = cublasHandle_t(handle), CUBLAS_STATUS_SUCCESS; }
inline cublasStatus_t cublasDestroy(cublasHandle_t) { return CUBLAS_STATUS_SUCCESS; }
inline cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return CUBLAS_STATUS_SUCCESS; }
inline cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }
inline const char* cublasGetStatusString(cublasStatus_t status) { return status ? "the call failed" : "success"; }

#define GK_CUBLAS(name)                                                      \
    template <class... Arguments> cublasStatus_t name(Arguments&&...) {      \
        gpukernel::emulator::unsupported("the emulator cannot run " #name);  \
    }
GK_CUBLAS(cublasSgemm) GK_CUBLAS(cublasDgemm) GK_CUBLAS(cublasHgemm) GK_CUBLAS(cublasGemmEx) GK_CUBLAS(cublasSgemmEx)
GK_CUBLAS(cublasSgemmStridedBatched) GK_CUBLAS(cublasGemmStridedBatchedEx) GK_CUBLAS(cublasSgemv) GK_CUBLAS(cublasSaxpy)
