// Work on the bits of numbers: shifts, and conversions between float32 and floats of 16 bits.
#include <type_traits>

#include "../kernel.h"
#include "../pool.h"
#include "simd.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int64_t kPerTask = 1 << 16;
using Words = Vec<uint32_t>;
using Halves = Vec<uint16_t, kLanes<float>>;

// Calls f(first, count) for each run of `Lanes` elements. `count` is a constant but for the last.
template <int64_t Lanes, class F>
int for_runs(int64_t size, F f) {
  parallel_for(ceil_div(size, kPerTask), [&](int64_t task) {
    const int64_t end = min(size, (task + 1) * kPerTask);
    int64_t i = task * kPerTask;
    for (; i + Lanes <= end; i += Lanes) f(i, std::integral_constant<int64_t, Lanes>());
    if (i < end) f(i, end - i);
  });
  return 0;
}

template <class V, class T>
HEADRACE_INLINE V read(const T* from, int64_t count) {
  V value = {};
  __builtin_memcpy(&value, from, count * sizeof(T));
  return value;
}

template <class T>
int shift(const int64_t* params, void* const* buffers) {
  using Unsigned = Vec<std::make_unsigned_t<T>>;
  const bool left = params[2], has_one_amount = params[3];
  const T *x = static_cast<const T*>(buffers[0]), *y = static_cast<const T*>(buffers[1]);
  T* out = static_cast<T*>(buffers[2]);
  return for_runs<kLanes<T>>(params[1], [=](int64_t i, auto count) {
    Vec<T> by = has_one_amount ? splat(*y) : read<Vec<T>>(y + i, count);
    by = min(max(by, Vec<T>{}), splat<T>(8 * sizeof(T) - 1));
    const auto value = read<Vec<T>>(x + i, count);
    const Vec<T> result =
        left ? bit_cast<Vec<T>>(bit_cast<Unsigned>(value) << bit_cast<Unsigned>(by)) : value >> by;
    __builtin_memcpy(out + i, &result, count * sizeof(T));
  });
}

// Neither of these two makes a float32 that is denormal, which would be flushed.
HEADRACE_INLINE Words from_half(Words half) {
  const Words magnitude = (half & 0x7FFF) << 13, exponent = half & 0x7C00;
  const Words normal = magnitude + (112u << 23);
  const auto small = bit_cast<Words>(bit_cast<Vec<float>>(normal + (1u << 23)) - 0x1p-14f);
  const Words result = exponent == 0x7C00 ? magnitude | 0x7F800000 : exponent == 0 ? small : normal;
  return result | (half & 0x8000) << 16;
}

HEADRACE_INLINE Words to_half(Words single) {
  const Words magnitude = single & 0x7FFFFFFF;
  // Adding a half leaves a small number, rounded, in the lowest bits.
  const Words small = bit_cast<Words>(bit_cast<Vec<float>>(magnitude) + 0.5f) - 0x3F000000;
  const Words normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  Words result = magnitude < 113u << 23 ? small : min(normal, splat(0x7C00u));
  result = magnitude > 0x7F800000 ? splat(0x7E00u) : result;
  return result | (single >> 16 & 0x8000);
}

HEADRACE_INLINE Words to_bfloat(Words single) {
  const Words rounded = (single + 0x7FFF + (single >> 16 & 1)) >> 16;
  return (single & 0x7FFFFFFF) > 0x7F800000 ? (single >> 16 & 0x8000) | 0x7FC0 : rounded;
}

}  // namespace

// Parameters: the bytes of an integer, the count, whether to the left, whether by one amount.
HEADRACE_KERNEL(shift_bits) {
  return (params[0] == 4 ? shift<int32_t> : shift<int64_t>)(params, buffers);
}

// Parameters of both: the count, and whether the narrow type is bfloat16.
HEADRACE_KERNEL(widen_floats) {
  const auto* from = static_cast<const uint16_t*>(buffers[0]);
  auto* to = static_cast<uint32_t*>(buffers[1]);
  const bool is_bfloat = params[1];
  return for_runs<kLanes<float>>(params[0], [=](int64_t i, auto count) {
    const Words narrow = __builtin_convertvector(read<Halves>(from + i, count), Words);
    const Words wide = is_bfloat ? narrow << 16 : from_half(narrow);
    __builtin_memcpy(to + i, &wide, count * sizeof *to);
  });
}

HEADRACE_KERNEL(narrow_floats) {
  const auto* from = static_cast<const uint32_t*>(buffers[0]);
  auto* to = static_cast<uint16_t*>(buffers[1]);
  const bool is_bfloat = params[1];
  return for_runs<kLanes<float>>(params[0], [=](int64_t i, auto count) {
    const Words wide = read<Words>(from + i, count);
    const Halves narrow =
        __builtin_convertvector(is_bfloat ? to_bfloat(wide) : to_half(wide), Halves);
    __builtin_memcpy(to + i, &narrow, count * sizeof *to);
  });
}

}  // namespace headrace::HEADRACE_ISA
