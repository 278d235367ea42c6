// Matrix products by cuBLAS. kernel/ops/matmul/routines.ts writes the Problem.
#include "host/cuda/gpu.h"

namespace metalbook::cuda {
namespace {

// cuBLAS's matrices are column-major.
struct Operand {
  int64_t byteOffset, transposed, leadingStep, matrixStep;
};

struct Problem {
  Operand a, b;
  int64_t m, n, k, count, dataType;
};

// With this compute type, and no math mode that allows TF32, float32 keeps all its bits and halves add up in it.
constexpr int computeInFloat32 = 68, noReducedPrecisionReduction = 16, anyAlgorithm = -1;

struct Cublas {
  using Handle = struct HandleTag*;

  Library library;
  int (*create)(Handle*) = library["cublasCreate_v2"];
  int (*setStream)(Handle, Stream) = library["cublasSetStream_v2"];
  int (*setMathMode)(Handle, int) = library["cublasSetMathMode"];
  const char* (*statusText)(int) = library["cublasGetStatusString"];
  int (*multiply)(Handle, int, int, int, int, int, const float*, const void*, int, int, long long, const void*, int,
                  int, long long, const float*, void*, int, int, long long, int, int,
                  int) = library["cublasGemmStridedBatchedEx"];
  Handle handle = nullptr;

  Cublas(const Gpu& gpu, const std::string& path) : library(path) {
    check(create(&handle));
    check(setStream(handle, gpu.stream));
    check(setMathMode(handle, noReducedPrecisionReduction));
    // A release that is older than the GPU opens, and fails only at its first product.
    constexpr int side = 32, float32 = 0;
    const float one = 1, zero = 0;
    float* waste = reinterpret_cast<float*>(gpu.progress() + _mb_abi::waste_offset);
    check(multiply(handle, 0, 0, side, side, side, &one, waste, float32, side, 0, waste, float32, side, 0, &zero,
                   waste + side * side, float32, side, 0, 1, computeInFloat32, anyAlgorithm));
  }

  void check(int status) const {
    if (status != 0) throw std::runtime_error(std::string("cuBLAS: ") + statusText(status));
  }

  void operator()(const char* arguments) const {
    const auto* buffers = routineBuffers(arguments);
    const auto& [a, b, m, n, k, count, type] = *routineConstants<Problem>(arguments, 3);
    const float one = 1, zero = 0;
    check(multiply(handle, a.transposed, b.transposed, m, n, k, &one, buffers[0].address + a.byteOffset, type,
                   a.leadingStep, a.matrixStep, buffers[1].address + b.byteOffset, type, b.leadingStep, b.matrixStep,
                   &zero, buffers[2].address, type, m, m * n, count, computeInFloat32, anyAlgorithm));
  }
};

}  // namespace

Routine openCublas(const Gpu& gpu, const std::vector<std::string>& fields) { return Cublas(gpu, fields.at(0)); }

}  // namespace metalbook::cuda
