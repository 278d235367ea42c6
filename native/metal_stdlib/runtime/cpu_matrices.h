// A simdgroup_matrix in phases. It is stored whole, and one call does the work of all 32 lanes, a row to a vector.
#pragma once

_MB_NAMESPACE(_mb)

using Row = float __attribute__((vector_size(32)));

template <class T>
_MB_INLINE void load_row(Row& row, const T* from) {
#ifdef __F16C__
  if constexpr (same<T, Half>) {
    short __attribute__((vector_size(16))) bits;
    __builtin_memcpy(&bits, from, sizeof bits);
    asm("vcvtph2ps %1, %0" : "=x"(row) : "xm"(bits));
    return;
  }
#endif
  if constexpr (same<T, float>) __builtin_memcpy(&row, from, sizeof row);
  else _MB_EACH_LANE for (int i = 0; i < 8; i++) row[i] = float(from[i]);
}

// Halves are held as floats, ready to be multiplied, unless the lanes may ask for their elements.
#ifdef _MB_APPLE_MATRIX_LAYOUT
template <class T>
using Held = T;
#else
template <class T>
using Held = float;
#endif

template <class T>
_MB_INLINE void store_row(Held<T>* to, const Row& row) {
  if constexpr (same<T, float>) __builtin_memcpy(to, &row, sizeof row);
  else _MB_EACH_LANE for (int i = 0; i < 8; i++) to[i] = Held<T>(T(row[i]));
}

#if defined(__AVX512F__) && __has_builtin(__builtin_shufflevector)

using TwoRows = float __attribute__((vector_size(64), may_alias));

template <int K = 0>
_MB_INLINE void add_terms(TwoRows (&sums)[4], const TwoRows (&left)[4], const float (&right)[8][8]) {
  TwoRows row;
  asm("vbroadcastf64x4 %1, %0" : "=v"(row) : "m"(right[K]));
  constexpr int L = K + 8;
  _MB_EACH_LANE for (int i = 0; i < 4; i++) sums[i] +=
      __builtin_shufflevector(left[i], left[i], K, K, K, K, K, K, K, K, L, L, L, L, L, L, L, L) * row;
  if constexpr (K < 7) add_terms<K + 1>(sums, left, right);
}

_MB_INLINE void multiply_in_pairs(float (&result)[8][8], const float (&a)[8][8], const float (&b)[8][8],
                                  const float (&c)[8][8]) {
  TwoRows sums[4], left[4];
  _MB_EACH_LANE for (int i = 0; i < 4; i++) sums[i] = *(const TwoRows*)c[2 * i], left[i] = *(const TwoRows*)a[2 * i];
  add_terms(sums, left, b);
  _MB_EACH_LANE for (int i = 0; i < 4; i++) * (TwoRows*)result[2 * i] = sums[i];
}

#endif

_MB_END

_MB_NAMESPACE(metal)

template <class T, int Columns, int Rows = Columns>
struct alignas(64) simdgroup_matrix {
  static_assert(_mb::Floating<T> && Columns == 8 && Rows == 8);
  using storage_type = vec<T, 2>;
  _mb::Held<T> _mb_rows[8][8];

  simdgroup_matrix() = default;

  template <_mb::Scalar S>
  _MB_INLINE simdgroup_matrix(S diagonal) {
    for (int i = 0; i < 64; i++) _mb_rows[i / 8][i % 8] = _mb::Held<T>(i % 9 == 0 ? T(diagonal) : T(0));
  }

  _MB_INLINE storage_type& thread_elements(unsigned slot) {
    return reinterpret_cast<storage_type&>(_mb_rows[_mb::AppleLayout::row(slot)][_mb::AppleLayout::column(slot)]);
  }
  _MB_INLINE const storage_type& thread_elements(unsigned slot) const {
    return const_cast<simdgroup_matrix*>(this)->thread_elements(slot);
  }
};

template <class T, int Columns, int Rows = Columns>
_MB_INLINE simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(_mb::Exactly<T> value) {
  simdgroup_matrix<T, Columns, Rows> matrix;
  for (int i = 0; i < 64; i++) matrix._mb_rows[i / 8][i % 8] = _mb::Held<T>(value);
  return matrix;
}

// Memory protection finds an overrun, so only the lowest address is checked.
#define _MB_CORNER(regions, pointer)       \
  pointer += origin.y * stride + origin.x; \
  (void)_MB_AT_SITE(regions, site, pointer[long(stride) < 0 ? 7 * stride : 0])

template <class T>
_MB_INLINE void simdgroup_load(simdgroup_matrix<T, 8>& matrix, const _mb::Exactly<T>* source, ulong stride = 8,
                               ulong2 origin = 0, bool transposed = false, unsigned site = __builtin_LINE()) {
  _MB_CORNER(_MB_MATRIX_LOADS, source);
#ifdef __AVX512F__
  // Two rows that are read as one vector must have been stored as one, or the processor waits for its cache.
  if constexpr (_mb::same<T, half> && _mb::same<_mb::Held<T>, float>) {
    if (stride == 8 && !transposed) {
      _MB_EACH_LANE for (int i = 0; i < 8; i += 2) {
        float rows __attribute__((vector_size(64)));
        asm("vcvtph2ps %1, %0" : "=v"(rows) : "m"(*(const short (*)[16])(source + 8 * i)));
        __builtin_memcpy(matrix._mb_rows[i], &rows, sizeof rows);
      }
      return;
    }
  }
#endif
  _MB_EACH_LANE for (int i = 0; i < 8; i++) {
    if constexpr (!_mb::same<_mb::Held<T>, float>) {
      for (int j = 0; j < 8; j++) matrix._mb_rows[transposed ? j : i][transposed ? i : j] = source[i * stride + j];
    } else {
      _mb::Row row;
      _mb::load_row(row, source + i * stride);
      if (!transposed) _mb::store_row<float>(matrix._mb_rows[i], row);
      else _MB_EACH_LANE for (int j = 0; j < 8; j++) matrix._mb_rows[j][i] = row[j];
    }
  }
}

template <class T>
_MB_INLINE void simdgroup_store(const simdgroup_matrix<T, 8>& matrix, _mb::Exactly<T>* target, ulong stride = 8,
                                ulong2 origin = 0, bool transposed = false, unsigned site = __builtin_LINE()) {
  _MB_CORNER(_MB_MATRIX_STORES, target);
  for (int i = 0; i < 8; i++) {
    _MB_INDEPENDENT for (int j = 0; j < 8; j++) {
      target[i * stride + j] = T(transposed ? matrix._mb_rows[j][i] : matrix._mb_rows[i][j]);
    }
  }
}

// The terms are added in the order of the fibers' MatrixProduct.
template <class R, class A, class B, class C>
_MB_INLINE void simdgroup_multiply_accumulate(simdgroup_matrix<R, 8>& result, const simdgroup_matrix<A, 8>& a,
                                              const simdgroup_matrix<B, 8>& b, const simdgroup_matrix<C, 8>& c,
                                              unsigned = 0) {
#if defined(__AVX512F__) && __has_builtin(__builtin_shufflevector)
  if constexpr (_mb::same<R, float> && sizeof a + sizeof b + sizeof c == 3 * sizeof result)
    return _mb::multiply_in_pairs(result._mb_rows, a._mb_rows, b._mb_rows, c._mb_rows);
#endif
  _mb::Row sums[8];
  _MB_EACH_LANE for (int i = 0; i < 8; i++) _mb::load_row(sums[i], c._mb_rows[i]);
  _MB_EACH_LANE for (int k = 0; k < 8; k++) {
    _mb::Row right;
    _mb::load_row(right, b._mb_rows[k]);
    _MB_EACH_LANE for (int i = 0; i < 8; i++) sums[i] += float(a._mb_rows[i][k]) * right;
  }
  _MB_EACH_LANE for (int i = 0; i < 8; i++) _mb::store_row<R>(result._mb_rows[i], sums[i]);
}

_MB_END
