// 8×8 matrices that a SIMD group holds together, two neighbouring elements to a lane.
#pragma once

#include "simd.h"

_MB_NAMESPACE(_mb)

// Apple's layout and that of NVIDIA's tensor cores differ in the order of a lane number's bits. Code that never looks
// at thread_elements() cannot tell, and on a GPU it gets the one that needs no shuffling.
struct AppleLayout {
  static constexpr unsigned row(unsigned lane) { return (lane >> 2 & 4) | (lane >> 1 & 3); }
  static constexpr unsigned column(unsigned lane) { return (lane >> 1 & 4) | (lane & 1) << 1; }
  static constexpr unsigned lane(unsigned row, unsigned column) {
    return (row & 4) << 2 | (column & 4) << 1 | (row & 3) << 1 | (column >> 1 & 1);
  }
};

struct TensorCoreLayout {
  static constexpr unsigned row(unsigned lane) { return lane >> 2; }
  static constexpr unsigned column(unsigned lane) { return (lane & 3) << 1; }
  static constexpr unsigned lane(unsigned row, unsigned column) { return row << 2 | column >> 1; }
};

#if defined(_MB_APPLE_MATRIX_LAYOUT) || !defined(__CUDACC__)
using MatrixLayout = AppleLayout;
#else
using MatrixLayout = TensorCoreLayout;
#endif

#ifdef __CUDACC__

template <class To, class From, class T>
_MB_INLINE T rearranged(T pair) {
  if constexpr (same<To, From>) return pair;
  else return from_lane(~0u, pair, From::lane(To::row(this_lane()), To::column(this_lane())));
}

// The instruction multiplies 16 rows, so the second eight are zero.
#define _MB_TENSOR_CORE(type)                               \
  asm("{ .reg .b32 columns; .reg .f32 unused<2>;"           \
      "movmatrix.sync.aligned.m8n8.trans.b16 columns, %4;"  \
      "mma.sync.aligned.m16n8k8.row.col.f32." type "." type \
      ".f32 {%0, %1, unused0, unused1}, {%2, %3}, "         \
      "{columns}, {%0, %1, %5, %5}; }"                      \
      : "+f"(sum.x), "+f"(sum.y)                            \
      : "r"(left), "r"(0), "r"(right), "f"(0.0f))

template <class A, class B>
_MB_INLINE float2 multiply_accumulate(vec<A, 2> a, vec<B, 2> b, float2 sum, Here) {
  if constexpr (same<A, B> && ((same<A, Half> && __CUDA_ARCH__ >= 750) || (same<A, Bfloat> && __CUDA_ARCH__ >= 800))) {
    const unsigned left = rearranged<TensorCoreLayout, MatrixLayout>(bits_as<unsigned>(a));
    const unsigned right = rearranged<TensorCoreLayout, MatrixLayout>(bits_as<unsigned>(b));
    sum = rearranged<TensorCoreLayout, MatrixLayout>(sum);
    if constexpr (same<A, Half>) _MB_TENSOR_CORE("f16");
    else _MB_TENSOR_CORE("bf16");
    return rearranged<MatrixLayout, TensorCoreLayout>(sum);
  } else {
    // Tensor cores would cut float to ten bits.
    const unsigned row = MatrixLayout::row(this_lane()), column = MatrixLayout::column(this_lane());
    _MB_EACH_LANE for (unsigned k = 0; k < 8; k++) {
      sum += float(from_lane(~0u, a[k % 2], MatrixLayout::lane(row, k))) *
             float2(from_lane(~0u, b, MatrixLayout::lane(k, column)));
    }
    return sum;
  }
}

#elif !defined(_MB_PHASES)

struct MatrixOperands {
  float2 a, b, sum;
};

struct MatrixProduct {
  static void apply(const MatrixOperands* in, const unsigned*, float2* out, unsigned) {
    float a[8][8], b[8][8], sum[8][8];
    const auto each_element = [](auto visit) {
      for (unsigned i = 0; i < 64; i++)
        visit(i / 2, i % 2, AppleLayout::row(i / 2), AppleLayout::column(i / 2) + i % 2);
    };
    each_element([&](unsigned lane, unsigned i, unsigned row, unsigned column) {
      a[row][column] = in[lane].a[i], b[row][column] = in[lane].b[i], sum[row][column] = in[lane].sum[i];
    });
    for (int row = 0; row < 8; row++) {
      for (int k = 0; k < 8; k++) {
        for (int column = 0; column < 8; column++) sum[row][column] += a[row][k] * b[k][column];
      }
    }
    each_element([&](unsigned lane, unsigned i, unsigned row, unsigned column) { out[lane][i] = sum[row][column]; });
  }
};

template <class A, class B>
_MB_INLINE float2 multiply_accumulate(vec<A, 2> a, vec<B, 2> b, float2 sum, Here here) {
  return here.run<MatrixProduct, float2>(MatrixOperands{float2(a), float2(b), sum});
}

#endif

// Where this lane's element `i` lies in memory.
_MB_INLINE ulong matrix_offset(int i, ulong stride, ulong2 origin, bool transposed) {
  const unsigned row = MatrixLayout::row(this_lane()), column = MatrixLayout::column(this_lane()) + i;
  return (origin.y + (transposed ? column : row)) * stride + origin.x + (transposed ? row : column);
}

_MB_END

#ifdef _MB_PHASES
#include "runtime/cpu_matrices.h"
#else

_MB_NAMESPACE(metal)

template <class T, int Columns, int Rows = Columns>
struct simdgroup_matrix {
  static_assert(_mb::Floating<T> && Columns == 8 && Rows == 8,
                "a simdgroup_matrix is 8 by 8, of float, half or bfloat");
  using storage_type = vec<T, 2>;
  storage_type _mb_pair;

  simdgroup_matrix() = default;

  template <_mb::Scalar S>
  _MB_INLINE simdgroup_matrix(S diagonal) {
    const int distance = _mb::MatrixLayout::row(_mb::this_lane()) - _mb::MatrixLayout::column(_mb::this_lane());
    _mb_pair = {distance == 0 ? T(diagonal) : T(0), distance == 1 ? T(diagonal) : T(0)};
  }

  _MB_INLINE storage_type& thread_elements() { return _mb_pair; }
  _MB_INLINE const storage_type& thread_elements() const { return _mb_pair; }
};

template <class T, int Columns, int Rows = Columns>
_MB_INLINE simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(_mb::Exactly<T> value) {
  simdgroup_matrix<T, Columns, Rows> matrix;
  matrix._mb_pair = value;
  return matrix;
}

// A lane reads and writes what other lanes own, so they meet first.
template <class T>
_MB_INLINE void simdgroup_load(simdgroup_matrix<T, 8>& matrix, const _mb::Exactly<T>* source, ulong stride = 8,
                               ulong2 origin = 0, bool transposed = false, unsigned site = __builtin_LINE()) {
  _mb::Here{site}.meet();
  _MB_EACH_LANE for (int i = 0; i < 2; i++) matrix._mb_pair[i] =
      _MB_AT_SITE(_MB_MATRIX_LOADS, site, source[_mb::matrix_offset(i, stride, origin, transposed)]);
}

template <class T>
_MB_INLINE void simdgroup_store(simdgroup_matrix<T, 8> matrix, _mb::Exactly<T>* target, ulong stride = 8,
                                ulong2 origin = 0, bool transposed = false, unsigned site = __builtin_LINE()) {
  _mb::Here{site}.meet();
  _MB_EACH_LANE for (int i = 0; i < 2; i++) {
    _MB_AT_SITE(_MB_MATRIX_STORES, site, target[_mb::matrix_offset(i, stride, origin, transposed)]) =
        matrix._mb_pair[i];
  }
  _mb::Here{site}.meet();
}

template <class R, class A, class B, class C>
_MB_INLINE void simdgroup_multiply_accumulate(simdgroup_matrix<R, 8>& result, simdgroup_matrix<A, 8> a,
                                              simdgroup_matrix<B, 8> b, simdgroup_matrix<C, 8> c,
                                              unsigned site = __builtin_LINE()) {
  result._mb_pair = vec<R, 2>(_mb::multiply_accumulate(a._mb_pair, b._mb_pair, float2(c._mb_pair), {site}));
}

_MB_END

#endif

_MB_NAMESPACE(metal)

using simdgroup_half8x8 = simdgroup_matrix<half, 8>;
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat, 8>;
using simdgroup_float8x8 = simdgroup_matrix<float, 8>;

template <class R, class A, class B>
_MB_INLINE void simdgroup_multiply(simdgroup_matrix<R, 8>& result, simdgroup_matrix<A, 8> a, simdgroup_matrix<B, 8> b,
                                   unsigned site = __builtin_LINE()) {
  simdgroup_multiply_accumulate(result, a, b, make_filled_simdgroup_matrix<float, 8>(0), site);
}

template <class T>
_MB_INLINE simdgroup_matrix<T, 8> operator*(simdgroup_matrix<T, 8> a, simdgroup_matrix<T, 8> b) {
  simdgroup_multiply(a, a, b);
  return a;
}

_MB_END
