// Matrix products by cuBLASLt, and stacks of them by cuBLAS. kernel/ops/matmul/cublas.ts writes the Problem.
// A call neither allocates nor waits, so it can be captured in a graph.
#include <array>
#include <memory>

#include "host/cuda/gpu.h"

namespace metalbook::cuda {
namespace {

// cuBLAS's matrices are column-major.
struct Operand {
  int64_t byteOffset, transposed, leadingStep, matrixStep;
};

// The buffers are a, b, a bias if the epilogue adds one, the product, and b's sums if the epilogue takes those.
struct Problem {
  Operand a, b;
  int64_t m, n, k, count, operandType, resultType, epilogue;
};

// With this compute type, and no math mode that allows TF32, float32 keeps all its bits and halves add up in it.
constexpr int computeInFloat32 = 68, noReducedPrecisionReduction = 16, anyAlgorithm = -1, float32 = 0;
constexpr int computeInFloat64 = 70, float64 = 1;
constexpr int plainEpilogue = 1, biasEpilogue = 4, sumsEpilogue = 512;
// The ways to join the parts of a sum that was split along k. Both take the parts in order.
constexpr uint32_t joinInResult = 1, joinInFloat32 = 2;
enum OperationAttribute { TransposesA = 3, TransposesB = 4, Epilogue = 7, VectorPointer = 8 };
enum PreferenceAttribute { MaxWorkspace = 1, JoiningSchemes = 3, FirstAlignment = 5 };

constexpr size_t mostPlans = 1024;
constexpr float one = 1, zero = 0;
constexpr double doubleOne = 1, doubleZero = 0;

// cublasLtMatmulHeuristicResult_t.
struct Choice {
  uint64_t algorithm[8];
  size_t workspaceBytes;
  int status;
  float waves;
  int reserved[4];
};

using Descriptor = std::shared_ptr<void>;
// Of a, b, the product and the epilogue's vector.
using Addresses = std::array<char*, 4>;
using Alignments = std::array<uint32_t, 4>;
using Key = std::pair<std::array<int64_t, sizeof(Problem) / 8>, Alignments>;

struct Plan {
  Descriptor operation, a, b, result;
  std::optional<Choice> choice;
};

class Cublas {
 public:
  Cublas(const Gpu& gpu, const std::string& path, size_t workspaceBytes)
      : library(path), stream(gpu.stream), workspaceBytes(workspaceBytes) {
    check(create(&handle));
    check(setStream(handle, stream));
    check(setMathMode(handle, noReducedPrecisionReduction));
    // A release that is older than the GPU opens, and fails only at its first product.
    constexpr int side = 32;
    char* waste = reinterpret_cast<char*>(gpu.progress() + _mb_abi::waste_offset);
    const Operand square{0, 0, side, 0};
    multiplyStacks({square, square, side, side, side, 1, float32, float32, plainEpilogue},
                   {waste, waste, waste + 4 * side * side, nullptr});
    Result (*allocate)(void**, size_t) = gpu.driver.library["cuMemAlloc_v2"];
    gpu.driver.check(allocate(&workspace, workspaceBytes));
    check(setWorkspace(handle, workspace, workspaceBytes));
  }

  void operator()(const char* arguments) {
    const auto* buffers = routineBuffers(arguments);
    const Problem& p = *routineConstants<Problem>(arguments, 4);
    const bool hasBias = p.epilogue & biasEpilogue;
    char* vector = hasBias ? buffers[2].address : p.epilogue == sumsEpilogue ? buffers[3].address : nullptr;
    const Addresses at{buffers[0].address + p.a.byteOffset, buffers[1].address + p.b.byteOffset,
                       buffers[2 + hasBias].address, vector};
    if (p.count > 1 || p.operandType == float64) return multiplyStacks(p, at);
    const auto& [operation, a, b, result, choice] = planFor(p, at);
    if (!choice && p.epilogue == plainEpilogue) return multiplyStacks(p, at);
    if (vector) set(setOperation, operation, VectorPointer, vector);
    check(multiply(handle, operation.get(), &one, at[0], a.get(), at[1], b.get(), &zero, at[2], result.get(), at[2],
                   result.get(), choice ? choice->algorithm : nullptr, workspace, workspaceBytes, stream));
  }

 private:
  using Setter = int (*)(void*, int, const void*, size_t);

  void check(int status) const {
    if (status != 0) throw std::runtime_error(std::string("cuBLAS: ") + statusText(status));
  }

  template <class T>
  void set(Setter setter, const Descriptor& owner, int attribute, T value) const {
    check(setter(owner.get(), attribute, &value, sizeof value));
  }

  template <class Create, class... Arguments>
  Descriptor make(Create create, int (*destroy)(void*), Arguments... arguments) const {
    void* made;
    check(create(&made, arguments...));
    return {made, destroy};
  }

  void multiplyStacks(const Problem& p, const Addresses& at) const {
    const bool isDouble = p.operandType == float64;
    const void* alpha = isDouble ? static_cast<const void*>(&doubleOne) : &one;
    const void* beta = isDouble ? static_cast<const void*>(&doubleZero) : &zero;
    check(multiplyStrided(handle, p.a.transposed, p.b.transposed, p.m, p.n, p.k, alpha, at[0], p.operandType,
                          p.a.leadingStep, p.a.matrixStep, at[1], p.operandType, p.b.leadingStep, p.b.matrixStep, beta,
                          at[2], p.resultType, p.m, p.m * p.n, p.count, isDouble ? computeInFloat64 : computeInFloat32,
                          anyAlgorithm));
  }

  const Plan& planFor(Problem p, const Addresses& at) {
    // No kernel needs more than 16 bytes, and every buffer has that, so the choice does not depend on where they lie.
    Alignments alignments;
    for (size_t i = 0; i < at.size(); i++) alignments[i] = 1 << __builtin_ctzll(addressOf(at[i]) | 16);
    p.a.byteOffset = p.b.byteOffset = 0;
    Key key{{}, alignments};
    memcpy(key.first.data(), &p, sizeof p);
    if (const auto known = plans.find(key); known != plans.end()) return known->second;
    if (plans.size() == mostPlans) plans.clear();
    return plans[key] = makePlan(p, alignments, at[3]);
  }

  // The algorithm is the first that cuBLASLt's heuristic names. Nothing is timed.
  Plan makePlan(const Problem& p, const Alignments& alignments, char* vector) const {
    const auto layoutOf = [&](const Operand& x, int64_t rows, int64_t columns) {
      if (x.transposed) std::swap(rows, columns);
      return make(createLayout, destroyLayout, p.operandType, rows, columns, x.leadingStep);
    };
    Plan plan{make(createOperation, destroyOperation, computeInFloat32, float32), layoutOf(p.a, p.m, p.k),
              layoutOf(p.b, p.k, p.n), make(createLayout, destroyLayout, p.resultType, p.m, p.n, p.m), std::nullopt};
    set<int32_t>(setOperation, plan.operation, TransposesA, p.a.transposed);
    set<int32_t>(setOperation, plan.operation, TransposesB, p.b.transposed);
    set<uint32_t>(setOperation, plan.operation, Epilogue, p.epilogue);
    if (vector) set(setOperation, plan.operation, VectorPointer, vector);

    const Descriptor preference = make(createPreference, destroyPreference);
    set<uint64_t>(setPreference, preference, MaxWorkspace, workspaceBytes);
    set(setPreference, preference, JoiningSchemes, joinInFloat32 | (p.resultType == float32 ? joinInResult : 0));
    // The product is both C and D.
    for (int i = 0; i < 4; i++) set(setPreference, preference, FirstAlignment + i, alignments[std::min(i, 2)]);
    Choice choice;
    int found = 0;
    const int status = choose(handle, plan.operation.get(), plan.a.get(), plan.b.get(), plan.result.get(),
                              plan.result.get(), preference.get(), 1, &choice, &found);
    if (status == 0 && found > 0) plan.choice = choice;
    return plan;
  }

  Library library;
  int (*create)(void**) = library["cublasCreate_v2"];
  int (*setStream)(void*, Stream) = library["cublasSetStream_v2"];
  int (*setMathMode)(void*, int) = library["cublasSetMathMode"];
  int (*setWorkspace)(void*, void*, size_t) = library["cublasSetWorkspace_v2"];
  const char* (*statusText)(int) = library["cublasGetStatusString"];
  int (*multiplyStrided)(void*, int, int, int, int, int, const void*, const void*, int, int, long long, const void*,
                         int, int, long long, const void*, void*, int, int, long long, int, int,
                         int) = library["cublasGemmStridedBatchedEx"];

  // cuBLAS links to cuBLASLt, and its handle serves for both.
  int (*createOperation)(void**, int, int) = library["cublasLtMatmulDescCreate"];
  int (*createLayout)(void**, int, uint64_t, uint64_t, int64_t) = library["cublasLtMatrixLayoutCreate"];
  int (*createPreference)(void**) = library["cublasLtMatmulPreferenceCreate"];
  int (*destroyOperation)(void*) = library["cublasLtMatmulDescDestroy"];
  int (*destroyLayout)(void*) = library["cublasLtMatrixLayoutDestroy"];
  int (*destroyPreference)(void*) = library["cublasLtMatmulPreferenceDestroy"];
  Setter setOperation = library["cublasLtMatmulDescSetAttribute"];
  Setter setPreference = library["cublasLtMatmulPreferenceSetAttribute"];
  int (*choose)(void*, void*, void*, void*, void*, void*, void*, int, Choice*,
                int*) = library["cublasLtMatmulAlgoGetHeuristic"];
  int (*multiply)(void*, void*, const float*, const void*, void*, const void*, void*, const float*, const void*, void*,
                  void*, void*, const void*, void*, size_t, Stream) = library["cublasLtMatmul"];

  Stream stream;
  size_t workspaceBytes;
  void *handle = nullptr, *workspace = nullptr;
  std::map<Key, Plan> plans;
};

}  // namespace

Routine openCublas(const Gpu& gpu, const std::vector<std::string>& fields) {
  return Cublas(gpu, fields.at(0), std::stoull(fields.at(1)));
}

}  // namespace metalbook::cuda
