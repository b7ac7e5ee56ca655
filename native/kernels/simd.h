// SIMD vectors of the widest size that this translation unit's instruction set has.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#define HEADRACE_INLINE inline __attribute__((always_inline))

namespace headrace::HEADRACE_ISA {

constexpr int kVectorBytes = HEADRACE_VECTOR_BYTES;

template <class T>
constexpr int kLanes = kVectorBytes / static_cast<int>(sizeof(T));

template <class T, int Lanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
};

// Operators work per lane, comparisons give masks of 0 or -1, and `mask ? a : b` selects.
template <class T, int Lanes = kLanes<T>>
using Vec = typename VectorOf<T, Lanes>::Type;

template <class To, class From>
HEADRACE_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
HEADRACE_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // Adding zero instead would lose the sign of -0.0.
}

// Makes the compiler compute a value here: it can neither fuse it into the next operation, nor turn
// its move into a call or a trip through the stack.
template <class V>
HEADRACE_INLINE V in_register(V value) {
#if defined(__x86_64__)
  asm("" : "+v"(value));
#elif defined(__aarch64__)
  asm("" : "+w"(value));
#else
  asm("" : "+m"(value));
#endif
  return value;
}

// Loads and stores need no alignment.
template <class T>
HEADRACE_INLINE Vec<T> load(const T* from) {
  Vec<T> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
HEADRACE_INLINE void store(T* to, Vec<T> value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// A mask of the first `count` lanes.
template <class T>
HEADRACE_INLINE auto first_lanes(int64_t count) {
  Vec<T> index{};
  for (int i = 0; i < kLanes<T>; ++i) index[i] = static_cast<T>(i);
  return index < splat(static_cast<T>(count));
}

// The first `count` lanes, from 0 to kLanes<T>, and zeros. It touches no memory beyond them.
template <class T>
HEADRACE_INLINE Vec<T> load_partial(const T* from, int64_t count) {
  // The builtins spare every kernel the compile time of <immintrin.h>.
#if HEADRACE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) % 4 == 0) {
    const auto mask = static_cast<uint16_t>((1u << (count * (sizeof(T) / 4))) - 1);
    const auto* words = reinterpret_cast<const float*>(from);
    return bit_cast<Vec<T>>(__builtin_ia32_loadups512_mask(words, Vec<float>{}, mask));
  }
#elif HEADRACE_VECTOR_BYTES == 32
  if constexpr (sizeof(T) % 4 == 0) {
    const Vec<int32_t> mask = first_lanes<int32_t>(count * (sizeof(T) / 4));
    const auto* words = reinterpret_cast<const Vec<float>*>(from);
    return bit_cast<Vec<T>>(__builtin_ia32_maskloadps256(words, mask));
  }
#endif
  Vec<T> value{};
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < count) value[i] = from[i];
  }
  return value;
}

template <class T>
HEADRACE_INLINE void store_partial(T* to, Vec<T> value, int64_t count) {
#if HEADRACE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) % 4 == 0) {
    const auto mask = static_cast<uint16_t>((1u << (count * (sizeof(T) / 4))) - 1);
    __builtin_ia32_storeups512_mask(reinterpret_cast<float*>(to), bit_cast<Vec<float>>(value),
                                    mask);
    return;
  }
#endif
  // AVX2's masked store is slower than this on AMD processors.
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < count) to[i] = value[i];
  }
}

// For vectors and scalars. If either is NaN, these give `b`, as one x86 instruction does.
template <class V>
HEADRACE_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
HEADRACE_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

// GCC would compare and blend.
#define HEADRACE_EXTREMES(V, suffix)                                           \
  HEADRACE_INLINE V min(V a, V b) { return __builtin_ia32_min##suffix(a, b); } \
  HEADRACE_INLINE V max(V a, V b) { return __builtin_ia32_max##suffix(a, b); }
#if HEADRACE_VECTOR_BYTES == 32
HEADRACE_EXTREMES(Vec<float>, ps256)
HEADRACE_EXTREMES(Vec<double>, pd256)
#elif HEADRACE_VECTOR_BYTES == 16 && defined(__x86_64__)
HEADRACE_EXTREMES(Vec<float>, ps)
HEADRACE_EXTREMES(Vec<double>, pd)
#endif

// A float with all its bits set is NaN, and setting them is quicker than selecting.
template <class Mask, class V>
HEADRACE_INLINE V nan_if(Mask mask, V value) {
  if constexpr (sizeof(Mask) == sizeof(V) && sizeof(V) > 1) {
    return bit_cast<V>(bit_cast<Mask>(value) | mask);
  } else {
    return mask ? static_cast<V>(value * __builtin_nanf("")) : value;
  }
}

// These give NaN if either is NaN.
template <class V>
HEADRACE_INLINE V min_or_nan(V a, V b) {
  return nan_if(a != a, min(a, b));
}

template <class V>
HEADRACE_INLINE V max_or_nan(V a, V b) {
  return nan_if(a != a, max(a, b));
}

// Lanes `First` and on, as a shorter vector.
template <class T, int First, class V, int... Lane>
HEADRACE_INLINE Vec<T, sizeof...(Lane)> part(V value, std::integer_sequence<int, Lane...>) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(value, value, (First + Lane)...);
#else
  return Vec<T, sizeof...(Lane)>{value[First + Lane]...};
#endif
}

// Combines all lanes pairwise. `combine` must take vectors of any length, and scalars.
template <class T, int Lanes = kLanes<T>, class F>
HEADRACE_INLINE T fold_lanes(Vec<T, Lanes> value, F combine) {
  if constexpr (Lanes == 2) {
    return combine(T{value[0]}, T{value[1]});
  } else {
    constexpr std::make_integer_sequence<int, Lanes / 2> half;
    const auto folded = combine(part<T, 0>(value, half), part<T, Lanes / 2>(value, half));
    return fold_lanes<T, Lanes / 2>(folded, combine);
  }
}

template <class T>
HEADRACE_INLINE T sum_lanes(Vec<T> value) {
  return fold_lanes<T>(value, [](auto a, auto b) { return a + b; });
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace headrace::HEADRACE_ISA
