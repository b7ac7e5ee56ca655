// Conversions between bytes and wider lanes. Compilers find poor code for them on x86.
#pragma once

#if HEADRACE_VECTOR_BYTES > 16
#include <immintrin.h>
#endif

#include "loops.h"

namespace headrace::HEADRACE_ISA {

// `I` is int32_t or int64_t.
template <class I>
HEADRACE_INLINE Vec<I> widen_bytes(Vec<uint8_t, kLanes<I>> bytes) {
#if HEADRACE_VECTOR_BYTES > 16
  __m128i packed;
  if constexpr (sizeof bytes == 16) packed = bit_cast<__m128i>(bytes);
  if constexpr (sizeof bytes == 8) packed = _mm_cvtsi64_si128(bit_cast<int64_t>(bytes));
  if constexpr (sizeof bytes == 4) packed = _mm_cvtsi32_si128(bit_cast<int32_t>(bytes));
#endif
#if HEADRACE_VECTOR_BYTES == 64
  return bit_cast<Vec<I>>(sizeof(I) == 4 ? _mm512_maskz_cvtepu8_epi32(0xFFFF, packed)
                                         : _mm512_maskz_cvtepu8_epi64(0xFF, packed));
#elif HEADRACE_VECTOR_BYTES == 32
  return bit_cast<Vec<I>>(sizeof(I) == 4 ? _mm256_cvtepu8_epi32(packed)
                                         : _mm256_cvtepu8_epi64(packed));
#else
  return __builtin_convertvector(bytes, Vec<I>);
#endif
}

// Writes one byte, 0 or 1, for each lane of a comparison's result.
template <class Mask>
HEADRACE_INLINE void put_truths(char*& out, Mask mask) {
  constexpr int lanes = sizeof mask / sizeof mask[0];
#if HEADRACE_VECTOR_BYTES == 64
  const auto ones = bit_cast<__m512i>(mask & 1);
  const __m128i bytes = lanes == 16 ? _mm512_maskz_cvtepi32_epi8(0xFFFF, ones)
                                    : _mm512_maskz_cvtepi64_epi8(0xFF, ones);
#elif HEADRACE_VECTOR_BYTES == 32
  const uint64_t bits = lanes == 8 ? _mm256_movemask_ps(bit_cast<__m256>(mask))
                                   : _mm256_movemask_pd(bit_cast<__m256d>(mask));
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint64_t bytes = ((((bits * kOnes) & 0x8040201008040201) + 0x7F * kOnes) >> 7) & kOnes;
#else
  const auto bytes = __builtin_convertvector(mask & 1, Vec<uint8_t, lanes>);
#endif
  __builtin_memcpy(out, &bytes, lanes);
  out += lanes;
}

}  // namespace headrace::HEADRACE_ISA
