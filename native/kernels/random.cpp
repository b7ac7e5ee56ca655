// Random numbers from Philox 4x32-10. `ops/_philox.py` says which words make which number.
#include "../kernel.h"
#include "../pool.h"
#include "elementwise/functions.h"

namespace headrace::HEADRACE_ISA {
namespace {

using M = Math<float>;
using Words = Vec<uint32_t>;
using Pairs = Vec<uint64_t>;

constexpr int kWidth = kLanes<float>;
constexpr int kChains = 2;  // Independent vectors of blocks, which hide the multiplier's latency.
constexpr int kBatch = kChains * kWidth;
constexpr int64_t kBlocksPerTask = 4096;
constexpr uint64_t kTruncatedSpacing = 256;  // Blocks that each four truncated numbers reserve.
constexpr uint64_t kSeedMixingKey = 0x02461E293EC8F720;

struct Stream {
  uint64_t key, low, high;
};

// The product of the low half of each lane with `factor`.
HEADRACE_INLINE Pairs widening_product(Pairs x, uint32_t factor) {
  const Pairs y = splat<uint64_t>(factor);
#if defined(__x86_64__) && HEADRACE_VECTOR_BYTES == 64
  return bit_cast<Pairs>(_mm512_maskz_mul_epu32(0xFF, bit_cast<__m512i>(x), bit_cast<__m512i>(y)));
#elif defined(__x86_64__) && HEADRACE_VECTOR_BYTES == 32
  return bit_cast<Pairs>(_mm256_mul_epu32(bit_cast<__m256i>(x), bit_cast<__m256i>(y)));
#elif defined(__x86_64__)
  return bit_cast<Pairs>(_mm_mul_epu32(bit_cast<__m128i>(x), bit_cast<__m128i>(y)));
#else
  return (x & 0xFFFFFFFF) * y;
#endif
}

HEADRACE_INLINE void multiply(Words x, uint32_t factor, Words& low, Words& high) {
  const Pairs even = widening_product(bit_cast<Pairs>(x), factor);
  const Pairs odd = widening_product(bit_cast<Pairs>(x) >> 32, factor);
  low = bit_cast<Words>((even & 0xFFFFFFFF) | odd << 32);
  high = bit_cast<Words>(even >> 32 | (odd & 0xFFFFFFFF00000000));
}

// The blocks at `offset + i * spacing`. `words[chain][k]` has word k of `kWidth` of them.
HEADRACE_INLINE void make_blocks(Stream stream, uint64_t offset, uint32_t spacing,
                                 Words (&words)[kChains][4]) {
  const uint64_t low = stream.low + offset, high = stream.high + (low < offset);
  const uint64_t start[4] = {low, low >> 32, high, high >> 32};
  Words lanes{};
  for (int i = 0; i < kWidth; ++i) lanes[i] = i;
  for (int chain = 0; chain < kChains; ++chain) {
    Words carry = (lanes + chain * kWidth) * spacing;
    for (int k = 0; k < 4; ++k) {
      words[chain][k] = carry + static_cast<uint32_t>(start[k]);
      carry = bit_cast<Words>(words[chain][k] < carry) & 1;
    }
  }
  auto first = static_cast<uint32_t>(stream.key), second = static_cast<uint32_t>(stream.key >> 32);
  for (int round = 0; round < 10; ++round, first += 0x9E3779B9, second += 0xBB67AE85) {
    for (auto& w : words) {
      Words left_low, left_high, right_low, right_high;
      multiply(w[0], 0xD2511F53, left_low, left_high);
      multiply(w[2], 0xCD9E8D57, right_low, right_high);
      w[0] = right_high ^ w[1] ^ first, w[1] = right_low;
      w[2] = left_high ^ w[3] ^ second, w[3] = left_low;
    }
  }
}

HEADRACE_INLINE M::V to_uniform(Words words) {
  return bit_cast<M::V>((words & 0x7FFFFF) | 0x3F800000) - 1;
}

// Turns two uniform numbers into two normal ones.
HEADRACE_INLINE void box_muller(M::V& u, M::V& v) {
  const M::V radius = M::sqrt(-2 * M::log(max(u, splat(1e-7f))));
  const M::V angle = v * 0x1.921fb6p2f + v * -0x1.777a5cp-23f;
  const M::V shifted = v * 4 + M::kRounder, n = shifted - M::kRounder;
  const M::V r = angle - n * 0x1.921p0f - n * 0x1.f6a888p-13f, z = r * r;
  const M::V odd = r * M::series(z, 1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880);
  const M::V even = M::series(z, 1., -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  const Words quadrant = M::bits(shifted);
  const auto swapped = (quadrant & 1) != 0;
  u = radius * bit_cast<M::V>(M::bits(swapped ? even : odd) ^ (quadrant & 2) << 30);
  v = radius * bit_cast<M::V>(M::bits(swapped ? odd : even) ^ ((quadrant + 1) & 2) << 30);
}

enum Kind { kWords, kUniform, kNormal };

// Four numbers from each of `kBatch` blocks, block after block. Words pass as a float's bits.
template <Kind Wanted>
HEADRACE_INLINE void make_numbers(Stream stream, uint64_t offset, uint32_t spacing, float* out) {
  Words words[kChains][4];
  make_blocks(stream, offset, spacing, words);
  float columns[4][kBatch];
  for (int chain = 0; chain < kChains; ++chain) {
    for (int k = 0; k < 4; k += 2) {
      const Words first = words[chain][k], second = words[chain][k + 1];
      M::V u = Wanted == kWords ? bit_cast<M::V>(first) : to_uniform(first);
      M::V v = Wanted == kWords ? bit_cast<M::V>(second) : to_uniform(second);
      if (Wanted == kNormal) box_muller(u, v);
      store(columns[k] + chain * kWidth, u);
      store(columns[k + 1] + chain * kWidth, v);
    }
  }
  for (int i = 0; i < kBatch; ++i) {
    for (int k = 0; k < 4; ++k) out[4 * i + k] = columns[k][i];
  }
}

HEADRACE_INLINE void make_truncated(Stream stream, uint64_t group, float* out) {
  float kept[kBatch][8], drawn[4 * kBatch];
  int counts[kBatch] = {};
  for (int attempt = 0, missing = 1; missing; ++attempt) {
    make_numbers<kNormal>(stream, group * kTruncatedSpacing + attempt, kTruncatedSpacing, drawn);
    missing = 0;
    for (int i = 0; i < kBatch; ++i) {
      int count = counts[i];
      if (count >= 4) continue;
      for (int k = 0; k < 4; ++k) {
        kept[i][count] = drawn[4 * i + k];
        count += __builtin_fabsf(drawn[4 * i + k]) < 2;
      }
      counts[i] = count;
      missing += count < 4;
    }
  }
  for (int i = 0; i < kBatch; ++i) __builtin_memcpy(out + 4 * i, kept[i], 4 * sizeof(float));
}

// Two doubles from each of `kBatch` blocks, block after block.
template <Kind Wanted>
HEADRACE_INLINE void make_doubles(Stream stream, uint64_t offset, void* out) {
  using D = Math<double>;
  Words words[kChains][4];
  make_blocks(stream, offset, 1, words);
  uint32_t columns[4][kBatch];
  for (int chain = 0; chain < kChains; ++chain) {
    for (int k = 0; k < 4; ++k) store(columns[k] + chain * kWidth, words[chain][k]);
  }
  double pairs[2][kBatch], numbers[2 * kBatch];
  for (int k = 0; k < 2; ++k) {
    for (int i = 0; i < kBatch; ++i) {
      const uint64_t high = (columns[2 * k][i] & 0xFFFFF) | 0x3FF00000;
      pairs[k][i] = bit_cast<double>(high << 32 | columns[2 * k + 1][i]) - 1;
    }
  }
  for (int i = 0; Wanted == kNormal && i < kBatch; i += kLanes<double>) {
    const D::V radius = D::sqrt(-2 * D::log(max(load(pairs[0] + i), splat(1e-7))));
    const D::V angle = load(pairs[1] + i) * 0x1.921fb54442d18p2;
    store(pairs[0] + i, radius * D::sine(angle, 0));
    store(pairs[1] + i, radius * D::sine(angle, 1));
  }
  for (int i = 0; i < kBatch; ++i) numbers[2 * i] = pairs[0][i], numbers[2 * i + 1] = pairs[1][i];
  __builtin_memcpy(out, numbers, sizeof numbers);
}

// Params: the size of the result in words. Reads: the key, the counter. `make` gives the numbers of
// a batch of blocks.
template <class F>
int fill(const int64_t* params, void* const* buffers, F make) {
  const auto* counter = static_cast<const uint64_t*>(buffers[1]);
  const Stream stream{*static_cast<const uint64_t*>(buffers[0]), counter[0], counter[1]};
  const int64_t count = params[0], blocks = ceil_div(count, 4);
  parallel_for(ceil_div(blocks, kBlocksPerTask), [&](int64_t task) {
    const int64_t end = min(blocks, (task + 1) * kBlocksPerTask);
    for (int64_t block = task * kBlocksPerTask; block < end; block += kBatch) {
      float *out = static_cast<float*>(buffers[2]) + 4 * block, last[4 * kBatch];
      const int64_t left = count - 4 * block;
      make(stream, block, left < 4 * kBatch ? last : out);
      if (left < 4 * kBatch) __builtin_memcpy(out, last, left * sizeof(float));
    }
  });
  return 0;
}

template <Kind Wanted>
int fill_in_order(const int64_t* params, void* const* buffers) {
  return fill(params, buffers, [](Stream stream, uint64_t at, float* out) {
    make_numbers<Wanted>(stream, at, 1, out);
  });
}

template <class T>
int bound(int64_t count, void* const* buffers) {
  using Bits = std::make_unsigned_t<T>;
  const T low = *static_cast<const T*>(buffers[1]), high = *static_cast<const T*>(buffers[2]);
  if (low >= high) return count > 0;
  const Bits range = static_cast<Bits>(high) - static_cast<Bits>(low);
  const auto* bits = static_cast<const Bits*>(buffers[0]);
  auto* out = static_cast<Bits*>(buffers[3]);
  for (int64_t i = 0; i < count; ++i) out[i] = bits[i] % range + static_cast<Bits>(low);
  return 0;
}

}  // namespace

HEADRACE_KERNEL(random_words) { return fill_in_order<kWords>(params, buffers); }
HEADRACE_KERNEL(random_uniform) { return fill_in_order<kUniform>(params, buffers); }
HEADRACE_KERNEL(random_normal) { return fill_in_order<kNormal>(params, buffers); }

HEADRACE_KERNEL(random_uniform64) {
  return fill(params, buffers, [](Stream stream, uint64_t at, float* out) {
    make_doubles<kUniform>(stream, at, out);
  });
}

HEADRACE_KERNEL(random_normal64) {
  return fill(params, buffers, [](Stream stream, uint64_t at, float* out) {
    make_doubles<kNormal>(stream, at, out);
  });
}

// Random bits as integers in a range. Params: the count, the bytes of each. Reads: bits, bounds.
HEADRACE_KERNEL(random_bound) {
  return params[1] == 8 ? bound<int64_t>(params[0], buffers) : bound<int32_t>(params[0], buffers);
}

HEADRACE_KERNEL(random_truncated_normal) {
  return fill(params, buffers,
              [](Stream stream, uint64_t at, float* out) { make_truncated(stream, at, out); });
}

// Params: the bytes of each half of the seed. Reads: the seed. Writes: the key, the counter.
HEADRACE_KERNEL(random_key_counter) {
  const auto half = [&](int i) -> uint64_t {
    return params[0] == 8 ? static_cast<const int64_t*>(buffers[0])[i]
                          : static_cast<const int32_t*>(buffers[0])[i];
  };
  Words words[kChains][4];
  make_blocks({kSeedMixingKey, half(0), half(1)}, 0, 1, words);
  auto* counter = static_cast<uint64_t*>(buffers[2]);
  *static_cast<uint64_t*>(buffers[1]) = words[0][0][0] | uint64_t{words[0][1][0]} << 32;
  counter[0] = 0, counter[1] = words[0][2][0] | uint64_t{words[0][3][0]} << 32;
  return 0;
}

}  // namespace headrace::HEADRACE_ISA
