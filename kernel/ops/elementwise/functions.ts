// Functions that Metal's standard library lacks.

export const EXPM1 = `
inline float exp_minus_one(float x) {
  float series = 1 / 6.0f + x * (1 / 24.0f + x * (1 / 120.0f + x * (1 / 720.0f + x / 5040.0f)));
  return fabs(x) < 0.35f ? x + x * x * (0.5f + x * series) : exp(x) - 1.0f;
}`;

export const LOG1P = `
// The quotient makes up for what rounding 1 + x lost.
inline float log_one_plus(float x) {
  float sum = 1.0f + x;
  return sum == 1.0f || x == INFINITY ? x : log(sum) * (x / (sum - 1.0f));
}`;

/** The polynomial is a least-squares fit of erfc(z) e^(z²) / t over 0 ≤ z ≤ 10.5, with a relative error of 2e-7. */
export const ERFC = `
// bell is e^(-x²).
inline float erf_complement(float x, float bell) {
  float t = 1.0f / (1.0f + 0.5f * fabs(x)), u = t - 0.5f;
  float high = -0.171924321f + u * (-0.10332672f + u * (0.0960582594f + u * (0.0498963228f - u * 0.0623612259f)));
  float tail = t * bell * (0.510791363f + u * (0.687160712f + u * (0.558940857f + u * (0.145759861f + u * high))));
  return x < 0 ? 2.0f - tail : tail;
}

inline float erf_complement(float x) { return erf_complement(x, exp(-x * x)); }`;

export const GELU_SLOPE = `
inline float gelu_slope(float x) {
  float bell = exp(-0.5f * x * x);
  return 0.5f * erf_complement(x * -M_SQRT1_2_F, bell) + 0.398942280f * x * bell;
}`;

export const ERF = `
inline float error_function(float x) {
  float s = x * x;
  float series = 1 + s * (-1 / 3.0f + s * (0.1f + s * (-1 / 42.0f + s * (1 / 216.0f + s * (-1 / 1320.0f + s / 9360.0f)))));
  return s < 0.4f ? 1.12837917f * x * series : copysign(1.0f - erf_complement(fabs(x)), x);
}`;

export const INTEGER_POWER = `
template <typename T> T integer_power(T base, T exponent) {
  if (exponent < T(0) && base != T(1) && base != T(-1)) return T(0);
  ulong result = 1, square = ulong(base);
  for (ulong rest = ulong(exponent); rest != 0; rest >>= 1, square *= square) if (rest & 1) result *= square;
  return T(result);
}`;

export const WITH_SIGN_OF = `
template <typename T> T with_sign_of(T remainder, T divisor) {
  return ((remainder != T(0)) & ((remainder < T(0)) != (divisor < T(0)))) ? T(remainder + divisor) : remainder;
}`;

const flooredQuotient = (type: string): string => `
inline ${type} floored_quotient(${type} a, ${type} b, ${type} remainder) {
  ${type} whole = rint((a - remainder) / b);
  return b == 0 ? a / b : with_sign_of(remainder, b) == remainder ? whole : whole - 1;
}`;

export const FLOORED_QUOTIENT = flooredQuotient("float");

/** Division by zero gives zero, as in NumPy. */
export const INTEGER_DIVISION = `
// Dividing by 0 or -1 may trap.
template <typename T> T safe_divisor(T b) { return (b == T(0)) | ((b < T(0)) & (b == T(-1))) ? T(1) : b; }

template <typename T> T integer_remainder(T a, T b) { return with_sign_of(T(a % safe_divisor(b)), b); }

template <typename T> T integer_quotient(T a, T b) {
  T divisor = safe_divisor(b), whole = T(a / divisor), rest = T(a - whole * divisor);
  return divisor != b ? T((0ul - ulong(a)) * ulong(b != T(0))) : T(whole - (with_sign_of(rest, b) == rest ? T(0) : T(1)));
}`;

/** Metal uses only the low bits of a shift's count; NumPy shifts every bit out. */
export const SHIFTS = `
template <typename T> T shifted_left(T x, T count) {
  return ulong(count) < 8 * sizeof(T) ? T(ulong(x) << uint(count)) : T(0);
}

template <typename T> T shifted_right(T x, T count) {
  return ulong(count) < 8 * sizeof(T) ? T(x >> uint(count)) : x < T(0) ? T(-1) : T(0);
}`;

/** Those above that take floats, for doubles. It follows `WITH_SIGN_OF`. */
export const OF_DOUBLES = `
inline double exp_minus_one(double x) { return expm1(x); }
inline double log_one_plus(double x) { return log1p(x); }
inline double error_function(double x) { return erf(x); }
inline double erf_complement(double x) { return erfc(x); }
inline double gelu_slope(double x) {
  return 0.5L * erfc(x * -${Math.SQRT1_2}L) + ${(2 * Math.PI) ** -0.5}L * x * exp(-0.5L * x * x);
}
${flooredQuotient("double")}`;

export const OF_COMPLEX = `
inline float2 complex_product(float2 a, float2 b) { return float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// These two scale first, since a square may overflow or vanish.
inline float2 complex_quotient(float2 a, float2 b) {
  float size = fmax(fabs(b.x), fabs(b.y)), x = b.x / size, y = b.y / size;
  return b.y == 0 ? a / b.x : complex_product(a, float2(x, -y)) / (x * x + y * y) / size;
}

inline float complex_magnitude(float2 z) {
  float size = fmax(fabs(z.x), fabs(z.y)), x = z.x / size, y = z.y / size;
  return size == INFINITY ? size : size == 0 ? fabs(z.x + z.y) : size * sqrt(x * x + y * y);
}`;
