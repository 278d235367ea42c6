// Matrices, stored as columns.
#pragma once

#include "core.h"

_MB_NAMESPACE(metal)

template <class T, int Columns, int Rows = Columns>
struct matrix {
  using Column = vec<T, Rows>;
  Column columns[Columns];

  matrix() = default;

  // A scalar fills the diagonal.
  template <_mb::Scalar S>
  constexpr _MB_INLINE explicit matrix(S diagonal) : columns{} {
    _MB_EACH_LANE for (int i = 0; i < (Columns < Rows ? Columns : Rows); i++) columns[i][i] = diagonal;
  }

  template <_mb::Scalar... S>
    requires(sizeof...(S) == Columns * Rows)
  constexpr _MB_INLINE matrix(S... values) : columns{} {
    int next = 0;
    ((columns[next / Rows][next % Rows] = values, next++), ...);
  }

  // Not templates, so that a column may be a list in braces.
  constexpr _MB_INLINE matrix(Column a, Column b)
    requires(Columns == 2)
      : columns{a, b} {}
  constexpr _MB_INLINE matrix(Column a, Column b, Column c)
    requires(Columns == 3)
      : columns{a, b, c} {}
  constexpr _MB_INLINE matrix(Column a, Column b, Column c, Column d)
    requires(Columns == 4)
      : columns{a, b, c, d} {}

  template <class U>
  constexpr _MB_INLINE explicit matrix(const matrix<U, Columns, Rows>& other) : columns{} {
    _MB_EACH_LANE for (int i = 0; i < Columns; i++) columns[i] = Column(other[i]);
  }

  constexpr _MB_INLINE Column& operator[](int i) { return columns[i]; }
  constexpr _MB_INLINE const Column& operator[](int i) const { return columns[i]; }

  template <class Function>
  static constexpr _MB_INLINE matrix by_column(Function column) {
    matrix result{};
    _MB_EACH_LANE for (int i = 0; i < Columns; i++) result[i] = column(i);
    return result;
  }

  friend constexpr matrix operator+(matrix a, matrix b) {
    return by_column([&](int i) { return a[i] + b[i]; });
  }
  friend constexpr matrix operator-(matrix a, matrix b) {
    return by_column([&](int i) { return a[i] - b[i]; });
  }
  friend constexpr matrix operator-(matrix a) {
    return by_column([&](int i) { return -a[i]; });
  }

  template <_mb::Scalar S>
  friend constexpr matrix operator*(matrix a, S factor) {
    return by_column([&](int i) { return a[i] * factor; });
  }
  template <_mb::Scalar S>
  friend constexpr matrix operator*(S factor, matrix a) {
    return a * factor;
  }
  template <_mb::Scalar S>
  friend constexpr matrix operator/(matrix a, S divisor) {
    return by_column([&](int i) { return a[i] / divisor; });
  }

  template <bool Packed>
  friend constexpr Column operator*(const matrix& a, vec<T, Columns, Packed> v) {
    Column sum = a[0] * v[0];
    _MB_EACH_LANE for (int i = 1; i < Columns; i++) sum += a[i] * v[i];
    return sum;
  }

  template <bool Packed>
  friend constexpr vec<T, Columns> operator*(vec<T, Rows, Packed> v, const matrix& a) {
    return transpose(a) * v;
  }

  template <int Others>
  friend constexpr matrix<T, Others, Rows> operator*(const matrix& a, const matrix<T, Others, Columns>& b) {
    return matrix<T, Others, Rows>::by_column([&](int i) { return a * b[i]; });
  }

  constexpr matrix& operator+=(const matrix& other) { return *this = *this + other; }
  constexpr matrix& operator-=(const matrix& other) { return *this = *this - other; }
  template <class Other>
  constexpr matrix& operator*=(const Other& other) {
    return *this = *this * other;
  }
};

template <class T, int Columns, int Rows>
constexpr _MB_INLINE matrix<T, Rows, Columns> transpose(const matrix<T, Columns, Rows>& a) {
  matrix<T, Rows, Columns> result{};
  _MB_EACH_LANE for (int i = 0; i < Columns * Rows; i++) result[i % Rows][i / Rows] = a[i / Rows][i % Rows];
  return result;
}

// By expansion along the first column.
template <class T, int N>
constexpr _MB_INLINE T determinant(const matrix<T, N, N>& a) {
  if constexpr (N == 2) {
    return a[0][0] * a[1][1] - a[1][0] * a[0][1];
  } else {
    T sum = 0;
    _MB_EACH_LANE for (int skipped = 0; skipped < N; skipped++) {
      matrix<T, N - 1> minor{};
      _MB_EACH_LANE for (int i = 0; i < (N - 1) * (N - 1); i++) {
        const int column = i / (N - 1), row = i % (N - 1);
        minor[column][row] = a[column + 1][row + (row >= skipped)];
      }
      sum += (skipped % 2 ? -a[0][skipped] : a[0][skipped]) * determinant(minor);
    }
    return sum;
  }
}

#define _MB_MATRIX_TYPES(prefix, T, columns)                   \
  using prefix##T##columns##x2 = metal::matrix<T, columns, 2>; \
  using prefix##T##columns##x3 = metal::matrix<T, columns, 3>; \
  using prefix##T##columns##x4 = metal::matrix<T, columns, 4>;
#define _MB_ALL_MATRIX_TYPES(prefix) \
  _MB_MATRIX_TYPES(prefix, float, 2) \
  _MB_MATRIX_TYPES(prefix, float, 3) \
  _MB_MATRIX_TYPES(prefix, float, 4) \
  _MB_MATRIX_TYPES(prefix, half, 2) _MB_MATRIX_TYPES(prefix, half, 3) _MB_MATRIX_TYPES(prefix, half, 4)
_MB_ALL_MATRIX_TYPES()

_MB_END
