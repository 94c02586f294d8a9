// Every function here takes three steps: reduce the argument to a small r with an identity,
// evaluate a polynomial in r, and undo the reduction. Only +, -, *, / and integer operations are
// used, whose results IEEE 754 fixes. math_tables.py derives the constants.
//
// For doubles, a table makes r tiny, and the leading terms are kept exact in a `Pair`, so that
// the last addition is the only rounding that matters. Floats are computed in double, which has
// the spare bits already, and without tables, which are slow to read into vectors.
//
// A function is a struct. Its `usual`, one for each type, has no branches, so a loop over it
// vectorises; it gives NaN for an input that it does not cover. `rare` then handles that input.
#include "kernels/math.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/math_pair.h"
#include "kernels/math_tables.h"

namespace fullpass::math {
namespace {

// ---- Logarithms

// Adding this to the bits of x carries into the exponent from about sqrt(2) up. That writes x as
// 2^k z with z in [0.706, 1.412), so nothing cancels when x is near 1. The next eight bits then
// number 256 intervals of z, and 1 lies inside one of them.
constexpr uint64_t kLogOffset = uint64_t{301} << 43;

// log(x) = base + log(1 + r), where |r| < 2^-8.
struct LogReduction {
  Pair base;
  double r;
};

// Reduces x * 2^shift, for a positive normal x. With c near 1 / z from the table,
// log(x) = k log(2) - log(c) + log(z c). Short constants make base.head and r exact.
FULLPASS_INLINE inline LogReduction reduce_log(double x, double shift = 0) {
  const uint64_t bits = to_bits(x) + kLogOffset, i = bits >> 44 & 255;
  const double k = exponent_of(bits) + shift, c = kLogInverse[i];
  const Pair z = split(from_bits(to_bits(x) - (bits & kExponentBits) + kOneBits));
  return {{k * kLn2Parts[0] + kLogHead[i], k * kLn2Parts[1] + kLogTail[i]},
          (z.head * c - 1) + z.tail * c};
}

FULLPASS_INLINE inline LogReduction reduce_log_of_subnormal(double x) {
  return reduce_log(x * 0x1p52, -52);
}

FULLPASS_INLINE inline Pair finish_log(LogReduction reduced) {
  const auto [base, r] = reduced;
  const Pair sum = fast_two_sum(base.head, r);
  return {sum.head, (sum.tail + base.tail) + r * r * polynomial(r, kLogPoly)};
}

// log(x), or log(1 + x), as k log(2) + 2 atanh(s), where s = (z - 1) / (z + 1). The numerator
// is taken from x itself, because 1 + x loses a tiny x.
template <bool PlusOne = false, size_t N>
FULLPASS_INLINE inline double log_for_float(double x, const double (&atanh)[N]) {
  const double whole = PlusOne ? 1 + x : x;
  const uint64_t bits = to_bits(whole) + kLogOffset;
  const double power = from_bits(bits & kExponentBits);
  const double s = (x - (PlusOne ? power - 1 : power)) / (whole + power);
  return exponent_of(bits) * kLn2 + s * polynomial(s * s, atanh);
}

FULLPASS_INLINE inline bool is_positive_normal(double x) { return (x >= DBL_MIN) & (x <= DBL_MAX); }

template <int Base>  // 2, 10, or 0 for e.
struct Log {
  FULLPASS_INLINE static double finish(LogReduction reduced) {
    if constexpr (Base == 0) return finish_log(reduced).rounded();
    const auto& factor = Base == 2 ? kLog2EParts : kLog10EParts;
    return multiply(split(finish_log(reduced)), {factor[0], factor[1]}).rounded();
  }
  FULLPASS_INLINE static double usual(double x) {
    return nan_unless(is_positive_normal(x), finish(reduce_log(x)));
  }
  FULLPASS_INLINE static float usual(float x) {
    const double factor = Base == 0 ? 1 : Base == 2 ? kLog2E : kLog10E;
    return nan_unless((x > 0) & (x <= FLT_MAX), float(log_for_float(x, kFloatLogPoly) * factor));
  }
  static double rare(double x) {
    if (x == 0) return -kInfinity;
    if (x == kInfinity) return x;
    return x > 0 ? finish(reduce_log_of_subnormal(x)) : kNaN;
  }
};

struct Log1p {
  // log(head + tail) = log(head) + tail / head. A small x is already the r that we want.
  FULLPASS_INLINE static double usual(double x) {
    const Pair sum = two_sum(1, x);
    const bool small = std::fabs(x) < 0x1p-11;
    LogReduction reduced = reduce_log(sum.head);
    reduced.r = select(small, x, reduced.r);
    reduced.base.tail += select(small, 0.0, sum.tail / sum.head);
    return nan_unless(x > -1, with_sign_of(x, finish_log(reduced).rounded()));
  }
  FULLPASS_INLINE static float usual(float x) {
    const float y = float(log_for_float<true>(x, kFloatLogPoly));
    return nan_unless((x > -1) & (x <= FLT_MAX), std::copysign(y, x));
  }
  static double rare(double x) { return x == -1 ? -kInfinity : x == kInfinity ? x : kNaN; }
};

// ---- Exponentials

// Up to here, exp(x) is far from overflow and from subnormal numbers.
constexpr double kExpLimit = 680;

// exp(x) = 2^(k / 128) exp(r), where |r| <= log(2) / 256.
struct ExpReduction {
  uint64_t k;
  Pair r;
};

FULLPASS_INLINE inline ExpReduction reduce_exp(Pair x) {
  const Integer k = round_to_integer(x.head * (128 * kLog2E));
  return {k.bits, {x.head - k.value * (kLn2Parts[0] / 128),  // Exact.
                   x.tail - k.value * (kLn2Parts[1] / 128)}};
}

FULLPASS_INLINE inline ExpReduction reduce_exp(double x) { return reduce_exp(Pair{x, -0.0}); }

FULLPASS_INLINE inline ExpReduction reduce_exp2(double x) {
  const Integer k = round_to_integer(x * 128);
  return {k.bits, {(x - k.value / 128) * kLn2, -0.0}};
}

// 2^(k / 128), rounded: the table has the fraction, and the rest is added to the exponent.
FULLPASS_INLINE inline double power_of_two(uint64_t k) {
  return from_bits(to_bits(kExpHead[k & 127]) + (k >> 7 << 52));
}

FULLPASS_INLINE inline Pair finish_exp(ExpReduction reduced) {
  const double scale = power_of_two(reduced.k), r = reduced.r.rounded();
  return {scale, scale * (r + (kExpTail[reduced.k & 127] + r * r * polynomial(r, kExpPoly)))};
}

// For an x past kExpLimit and its reduction: works at a safe exponent, then scales.
double finish_extreme_exp(double x, ExpReduction reduced) {
  if (std::isnan(x)) return kNaN;
  if (std::fabs(x) > 750) return x > 0 ? kInfinity : 0;
  if (x > 0) return finish_exp({reduced.k - 128 * 1022, reduced.r}).rounded() * 0x1p1022;
  const Pair y = finish_exp({reduced.k + 128 * 1022, reduced.r});
  if (y.rounded() >= 1) return y.rounded() * 0x1p-1022;
  // A subnormal result has fewer bits. Adding 1 rounds to just those, so we round only once.
  const Pair sum = fast_two_sum(1, y.head);
  return ((sum.head + (sum.tail + y.tail)) - 1) * 0x1p-1022;
}

// exp(x) + addend. The two may cancel, so the term scale * r is kept exact as well.
FULLPASS_INLINE inline Pair exp_plus(double x, double addend) {
  const auto [k, parts] = reduce_exp(x);
  const double scale = power_of_two(k), r = parts.rounded();
  const double higher = r * r * polynomial(r, kExpPoly) + kExpTail[k & 127] * (1 + r);
  const Pair constant = two_sum(scale, addend), linear = multiply(split(scale), split(parts));
  const Pair sum = fast_two_sum(constant.head, linear.head);
  return {sum.head, (sum.tail + constant.tail) + (linear.tail + scale * higher)};
}

// 2^x to about 40 bits, for |x| < 1000. The head is 2^k for the nearest integer k.
FULLPASS_INLINE inline Pair exp2_for_float(double x) {
  const Integer k = round_to_integer(x);
  const double scale = from_bits(kOneBits + (k.bits << 52)), r = x - k.value;
  return {scale, scale * r * polynomial(r, kFloatExpPoly)};
}

FULLPASS_INLINE inline double expm1_for_float(double x) {
  const Pair y = exp2_for_float(x * kLog2E);
  return (y.head - 1) + y.tail;
}

struct Exp {
  FULLPASS_INLINE static double usual(double x) {
    return nan_unless(std::fabs(x) < kExpLimit, finish_exp(reduce_exp(x)).rounded());
  }
  FULLPASS_INLINE static float usual(float x) {
    return nan_unless(std::fabs(x) < float(kExpLimit), float(exp2_for_float(x * kLog2E).rounded()));
  }
  static double rare(double x) { return finish_extreme_exp(x, reduce_exp(x)); }
};

struct Exp2 {
  FULLPASS_INLINE static double usual(double x) {
    return nan_unless(std::fabs(x) < kExpLimit * kLog2E, finish_exp(reduce_exp2(x)).rounded());
  }
  FULLPASS_INLINE static float usual(float x) {
    return nan_unless(std::fabs(x) < 1000, float(exp2_for_float(x).rounded()));
  }
  static double rare(double x) { return finish_extreme_exp(x * kLn2, reduce_exp2(x)); }
};

struct Expm1 {
  FULLPASS_INLINE static double usual(double x) {
    return nan_unless(std::fabs(x) < kExpLimit, with_sign_of(x, exp_plus(x, -1).rounded()));
  }
  FULLPASS_INLINE static float usual(float x) {
    return nan_unless(std::fabs(x) < float(kExpLimit), std::copysign(float(expm1_for_float(x)), x));
  }
  static double rare(double x) { return x < 0 ? -1 : Exp::rare(x); }
};

// Both types clamp |x| to 20, where tanh has long been rounded to 1.
struct Tanh {
  // 1 - 2 / (exp(2 |x|) + 1). That cancels near 0, where three terms of Taylor's series do.
  FULLPASS_INLINE static double usual(double x) {
    const double a = select(std::fabs(x) > 20, 20.0, std::fabs(x));
    const Pair sum = exp_plus(2 * a, 1), divisor = split(fast_two_sum(sum.head, sum.tail));
    // Long division: a short quotient, whose remainder is exact, then the remainder's quotient.
    const double inverse = 1 / divisor.rounded(), quotient = split(2 * inverse).head;
    const double remainder = (2 - quotient * divisor.head) - quotient * divisor.tail;
    const Pair difference = fast_two_sum(1, -quotient);
    const double far = difference.head + (difference.tail - remainder * inverse);
    const double near = a + a * (a * a) * (-1.0 / 3 + 2.0 / 15 * (a * a));
    return with_sign_of(x, select(a < 0x1p-10, near, far));
  }
  FULLPASS_INLINE static float usual(float x) {
    const double e = expm1_for_float(2 * select(std::fabs(x) > 20, 20.0f, std::fabs(x)));
    return std::copysign(float(e / (e + 2)), x);
  }
  static double rare(double) { return kNaN; }
};

// ---- Powers

// exp(y log(x)). A square is one multiplication, so that x ** 2 equals x * x.
struct Pow {
  // The product's error becomes the result's relative error, and the product can reach 745. So
  // this logarithm needs ten more bits than finish_log gives, and keeps r^2 / 2 exact too.
  FULLPASS_INLINE static Pair times_log(double y, LogReduction reduced) {
    const auto [base, r] = reduced;
    const Pair linear = fast_two_sum(base.head, r), square = multiply(split(r), split(r));
    const Pair sum = fast_two_sum(linear.head, -0.5 * square.head);
    const double tail = ((linear.tail + sum.tail) + (base.tail - 0.5 * square.tail)) +
                        r * r * r * polynomial(r, kPowPoly);
    const Pair product = multiply(split(y), split(Pair{sum.head, tail}));
    return fast_two_sum(product.head, product.tail);
  }
  FULLPASS_INLINE static double usual(double x, double y) {
    const Pair t = times_log(y, reduce_log(x));
    const bool covered = is_positive_normal(x) & (std::fabs(t.head) < kExpLimit);
    return select(y == 2, x * x, nan_unless(covered, finish_exp(reduce_exp(t)).rounded()));
  }
  FULLPASS_INLINE static float usual(float x, float y) {
    const double t = y * kLog2E * log_for_float(x, kFloatPowPoly);
    const bool covered = (x > 0) & (x <= FLT_MAX) & (std::fabs(float(t)) < 1000);
    return select(y == 2, x * x, nan_unless(covered, float(exp2_for_float(t).rounded())));
  }
  static double rare(double x, double y) {
    if (y == 0 || x == 1) return 1;
    if (std::isnan(x) || std::isnan(y)) return kNaN;
    if (!std::signbit(x)) return of_magnitude(x, y);
    const bool whole = std::floor(y) == y, odd = whole && std::floor(y / 2) != y / 2;
    if (!whole && x != 0 && x != -kInfinity) return kNaN;
    return odd ? -of_magnitude(-x, y) : of_magnitude(-x, y);
  }
  static double of_magnitude(double x, double y) {
    if (x == 1) return 1;
    const bool out_of_range = x == 0 || x == kInfinity || std::fabs(y) > 0x1p64;
    if (out_of_range) return (x > 1) == (y > 0) ? kInfinity : 0;
    const Pair t = times_log(y, x < DBL_MIN ? reduce_log_of_subnormal(x) : reduce_log(x));
    if (std::fabs(t.head) < kExpLimit) return finish_exp(reduce_exp(t)).rounded();
    return finish_extreme_exp(t.head, reduce_exp(t));
  }
};

// ---- Sine and cosine

// Up to here, k times each short piece of pi is exact.
constexpr double kSinLimit = 0x1p20;

// x = k pi / 64 + r, where |r| <= pi / 128. Only k modulo 128, a full turn, matters.
struct AngleReduction {
  uint64_t k;
  Pair r;
};

// Subtracts k pi / 64 piece by piece (Cody and Waite's method), as most of x may cancel.
FULLPASS_INLINE inline AngleReduction reduce_angle(double x) {
  const Integer k = round_to_integer(x * (64 * kInversePi));
  const double exact = (x - k.value * kSinStepParts[0]) - k.value * kSinStepParts[1];
  const Pair r = two_sum(exact, k.value * -kSinStepParts[2]);
  return {k.bits, {r.head, r.tail - k.value * kSinStepParts[3]}};
}

// For a finite x of at least kSinLimit (Payne and Hanek's method). Write x as m 2^e, with m an
// integer. In x / (2 pi), the first e bits of 1 / (2 pi) add only whole turns, so skip them, and
// multiply m by the next 192 to get the fraction of a turn in fixed point.
AngleReduction reduce_huge_angle(double x) {
  using Wide = unsigned __int128;
  const uint64_t m = (to_bits(x) & ~kExponentBits) | uint64_t{1} << 52;
  const uint64_t first_bit = (to_bits(x) >> 52) - 1075 + 64;
  const auto times_word = [&](size_t i) {
    const uint64_t* words = kTurnsPerRadian + first_bit / 64 + i;
    return Wide{m} * uint64_t((Wide{words[0]} << 64 | words[1]) >> (64 - first_bit % 64));
  };
  const Wide turn = (times_word(0) << 64) + times_word(1) + (times_word(2) >> 64);
  // The top seven bits count steps of pi / 64. The rest, read as signed, is r / (pi / 64).
  const Wide rest = turn << 7;
  const double high = double(int64_t(rest >> 64) >> 11) * 0x1p-53;
  const double middle = double(uint64_t(rest >> 22) << 11 >> 11) * 0x1p-106;
  const double low = double(uint64_t(rest) << 42 >> 42) * 0x1p-128;
  const Pair steps = two_sum(high, middle);
  const Pair step{kPiParts[0] / 64, kPiParts[1] / 64};
  return {uint64_t(turn >> 121) + uint64_t(rest >> 127),
          multiply(split(Pair{steps.head, steps.tail + low}), step)};
}

// sin(a + r) = sin(a) + cos(a) r + sin(a) (cos(r) - 1) + cos(a) (sin(r) - r), for a = k pi / 64.
FULLPASS_INLINE inline double finish_sin(uint64_t k, Pair parts) {
  const uint64_t i = k & 127, j = (k + 32) & 127;
  const Pair sine{kSinHead[i], kSinTail[i]}, cosine{kSinHead[j], kSinTail[j]};
  const double r = parts.rounded(), square = r * r;
  const double higher = square * (sine.rounded() * polynomial(square, kCosPoly) +
                                  cosine.rounded() * r * polynomial(square, kSinPoly));
  const Pair linear = multiply(cosine, split(parts)), sum = fast_two_sum(sine.head, linear.head);
  return sum.head + ((sum.tail + sine.tail + linear.tail) + higher);
}

// Works on |x|. The cosine is the sine a quarter of a turn later.
template <bool Cosine>
struct Sine {
  FULLPASS_INLINE static double finish(double x, AngleReduction reduced) {
    if constexpr (Cosine) return finish_sin(reduced.k + 32, reduced.r);
    return from_bits(to_bits(finish_sin(reduced.k, reduced.r)) ^ (to_bits(x) & kSignBit));
  }
  FULLPASS_INLINE static double usual(double x) {
    return nan_unless(std::fabs(x) < kSinLimit, finish(x, reduce_angle(std::fabs(x))));
  }
  // sin(k pi + r) and cos((k - 1/2) pi + r) are sin(r), negated if k is odd.
  FULLPASS_INLINE static float usual(float x) {
    const Integer k = round_to_integer(Cosine ? x * kInversePi + 0.5 : x * kInversePi);
    const double steps = 64 * (Cosine ? k.value - 0.5 : k.value);
    const double r = (x - steps * kSinStepParts[0]) - steps * (kSinStepParts[1] + kSinStepParts[2]);
    const float y = float(from_bits(to_bits(r * polynomial(r * r, kFloatSinPoly)) ^ k.bits << 63));
    return nan_unless(std::fabs(x) < float(kSinLimit), y);
  }
  static double rare(double x) {
    return std::isfinite(x) ? finish(x, reduce_huge_angle(std::fabs(x))) : kNaN;
  }
};

// ---- Loops

constexpr size_t kWidestVector = 16;  // In values.
constexpr size_t kChunk = 256;

// NaN stands for a missing value, which is too common for `rare`. Only pow(NaN, 0) is a number.
template <class T>
FULLPASS_INLINE inline bool stays_missing(T x, T exponent = 1) {
  return std::isnan(x) & (exponent != 0);
}

// For a multiple of kWidestVector values, which spares the compiler its code for a remainder.
template <class Function, class T, class... Inputs>
FULLPASS_INLINE inline void apply_to_vectors(T* out, size_t n, const Inputs*... inputs) {
  T results[kChunk];  // `out` may be an input, which `rare` still needs.
  for (size_t start = 0; start < n; start += kChunk) {
    const size_t count = std::min(kChunk, n - start) / kWidestVector * kWidestVector;
    Bits<T> any_rare = 0;
    for (size_t i = 0; i < count; ++i) {
      const T y = Function::usual(inputs[start + i]...);
      results[i] = select(std::isnan(y), T(kNaN), y);
      any_rare |= mask_if<T>(std::isnan(y)) & ~mask_if<T>(stays_missing(inputs[start + i]...));
    }
    for (size_t i = 0; any_rare && i < count; ++i) {
      if (std::isnan(results[i])) results[i] = T(Function::rare(inputs[start + i]...));
    }
    std::memcpy(out + start, results, count * sizeof(T));
  }
}

template <class Function, class T, class... Inputs>
void apply(T* out, size_t n, const Inputs*... inputs) {
  const size_t whole = n - n % kWidestVector;
  const auto loop = [=]() FULLPASS_INLINE { apply_to_vectors<Function>(out, whole, inputs...); };
  if (whole) simd::run(loop);
  for (size_t i = whole; i < n; ++i) {
    const T y = Function::usual(inputs[i]...);
    out[i] = std::isnan(y) ? T(Function::rare(inputs[i]...)) : y;
  }
}

// log1p is mostly taken of counts, and looking up a small one is several times faster. This does
// chunks for as long as most of their values are such, and says how many values it did.
size_t log1p_of_counts(const float* x, float* out, size_t n) {
  constexpr int32_t kKnown = 4096;
  static const auto kTable = [] {
    std::array<float, kKnown> table;
    std::iota(table.begin(), table.end(), 0.f);
    apply<Log1p>(table.data(), table.size(), table.data());
    return table;
  }();
  size_t done = 0;
  for (; done + kChunk <= n; done += kChunk) {
    int32_t places[kChunk], others = 0;
    for (size_t i = 0; i < kChunk; ++i) {
      const float value = x[done + i];
      // By its bits, which rules out -0.0. GCC for Arm keeps that sign through an integer.
      const bool small = to_bits(value) < to_bits(float{kKnown});
      const auto whole = static_cast<int32_t>(select(small, value, 0.f));
      const bool known = small & (static_cast<float>(whole) == value);
      places[i] = known ? whole : -1, others += !known;
    }
    if (others > int32_t{kChunk / 8}) break;
    for (size_t i = 0; i < kChunk; ++i) {
      if (places[i] >= 0) out[done + i] = kTable[places[i]];
      else apply<Log1p>(out + done + i, 1, x + done + i);
    }
  }
  return done;
}

}  // namespace

void log(const double* x, double* out, size_t n) { apply<Log<0>>(out, n, x); }
void log(const float* x, float* out, size_t n) { apply<Log<0>>(out, n, x); }
void log1p(const double* x, double* out, size_t n) { apply<Log1p>(out, n, x); }
void log1p(const float* x, float* out, size_t n) {
  const size_t done = n < kChunk ? 0 : log1p_of_counts(x, out, n);
  apply<Log1p>(out + done, n - done, x + done);
}
void log2(const double* x, double* out, size_t n) { apply<Log<2>>(out, n, x); }
void log2(const float* x, float* out, size_t n) { apply<Log<2>>(out, n, x); }
void log10(const double* x, double* out, size_t n) { apply<Log<10>>(out, n, x); }
void log10(const float* x, float* out, size_t n) { apply<Log<10>>(out, n, x); }
void exp(const double* x, double* out, size_t n) { apply<Exp>(out, n, x); }
void exp(const float* x, float* out, size_t n) { apply<Exp>(out, n, x); }
void exp2(const double* x, double* out, size_t n) { apply<Exp2>(out, n, x); }
void exp2(const float* x, float* out, size_t n) { apply<Exp2>(out, n, x); }
void expm1(const double* x, double* out, size_t n) { apply<Expm1>(out, n, x); }
void expm1(const float* x, float* out, size_t n) { apply<Expm1>(out, n, x); }
void tanh(const double* x, double* out, size_t n) { apply<Tanh>(out, n, x); }
void tanh(const float* x, float* out, size_t n) { apply<Tanh>(out, n, x); }
void sin(const double* x, double* out, size_t n) { apply<Sine<false>>(out, n, x); }
void sin(const float* x, float* out, size_t n) { apply<Sine<false>>(out, n, x); }
void cos(const double* x, double* out, size_t n) { apply<Sine<true>>(out, n, x); }
void cos(const float* x, float* out, size_t n) { apply<Sine<true>>(out, n, x); }
void pow(const double* x, const double* y, double* out, size_t n) { apply<Pow>(out, n, x, y); }
void pow(const float* x, const float* y, float* out, size_t n) { apply<Pow>(out, n, x, y); }

}  // namespace fullpass::math
