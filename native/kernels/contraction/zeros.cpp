// Products that skip the zeros of one operand. A ReLU leaves half of its result zero, and half of
// its gradient.
//
// Each nonzero of that operand adds a multiple of one row of the other, dense operand to a row of
// sums that stays in registers. A block of the dense operand stays in the first-level cache. The
// remaining terms are added in the order of the dense kernel, so both give the same result.
#include "pool.h"
#include "product.h"

namespace headrace::HEADRACE_ISA::contraction {

#if defined(__x86_64__)

namespace {

constexpr int kSteps = 64;  // Of depth in a block: one bit each in a mask.
constexpr int kVectors = lesser(12, 96 / kWidth);
constexpr int kSpan = kVectors * kWidth;  // The most columns in a block.
constexpr int kGroup = 16;                // Rows of a transposed result that fill a cache line.
constexpr int64_t kChunkRows = 256, kChunkFloats = 64 * 1024;
constexpr int64_t kLeastWork = 1 << 20;  // Multiply-adds that are worth looking for zeros in.

// One operand, as `lines` rows or columns that each run along the depth.
struct Side {
  const float* data;
  int64_t lines, stride, step;
  int64_t panel_stride = 0;  // Nonzero if it is packed.

  const float* at(int64_t line, int64_t k) const {
    if (!panel_stride) return data + line * stride + k * step;
    return data + line / kPanel * panel_stride + k * kPanel + line % kPanel;
  }
};

// Like `in_register`, for an address.
HEADRACE_INLINE const float* opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// to[i * to_stride + j] = from[i * stride + j * step], where `stride` or `step` is 1. It fills the
// last vector of each row with zeros, and returns zeros if all that it copied is finite.
HEADRACE_INLINE Ints copy_block(const float* from, int64_t stride, int64_t step, int64_t rows,
                                int64_t columns, float* to, int64_t to_stride) {
  Ints seen = {};
  auto move = [&](float* at, Floats x) HEADRACE_LAMBDA {
    put(at, in_register(x));
    seen |= bit_cast<Ints>(x - x);
  };
  if (step == 1) {
    for (int64_t i = 0; i < rows; ++i, from += stride, to += to_stride) {
      for_vectors(columns,
                  [&](int64_t j, int64_t n) HEADRACE_LAMBDA { move(to + j, get(from + j, n)); });
    }
    return seen;
  }
  const int64_t whole_rows = rows & ~3, whole_columns = columns / kWidth * kWidth;
  for (int64_t j = 0; j < whole_columns; j += kWidth) {
    for (int64_t i = 0; i < whole_rows; i += 4) {
      Floats x[4];
      load_transposed(from + i + j * step, step, x);
      HEADRACE_UNROLL
      for (int r = 0; r < 4; ++r) move(to + (i + r) * to_stride + j, x[r]);
    }
  }
  for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; j += kWidth) {
      Floats x = {};
      for (int64_t lane = 0; lane < lesser(kWidth, columns - j); ++lane) {
        x[lane] = from[i + (j + lane) * step];
      }
      move(to + i * to_stride + j, x);
    }
  }
  return seen;
}

// One bit for each of kSteps values that is not zero.
HEADRACE_INLINE uint64_t nonzeros(const float* values) {
  using Bits = Vec<uint32_t>;
  Bits lane_bits = {};
  for (int i = 0; i < kWidth; ++i) lane_bits[i] = 1u << i;
  uint64_t mask = 0;
  HEADRACE_UNROLL
  for (int half = 0; half < kSteps; half += 32) {
    Bits bits = {};
    HEADRACE_UNROLL
    for (int k = 0; k < 32; k += kWidth) {
      bits |= bit_cast<Bits>(get(values + half + k) != 0) & lane_bits << k;
    }
    mask |= uint64_t{fold_lanes<uint32_t>(bits, [](auto a, auto b) { return a | b; })} << half;
  }
  return mask;
}

// Cache lines to fetch while a block is at work, a few for each row: `runs` of `bytes` each.
struct Prefetcher {
  const char* run = nullptr;
  int64_t runs = 0, bytes = 0, stride = 0, per_row = 0, offset = 0;

  Prefetcher() = default;
  Prefetcher(const float* first, int64_t count, int64_t floats, int64_t step, int64_t rows)
      : run(reinterpret_cast<const char*>(first)),
        runs(count),
        bytes(floats * sizeof(float)),
        stride(step * sizeof(float)),
        per_row(lesser(16, ceil_div(count * ceil_div(bytes, 64), rows))) {}

  HEADRACE_INLINE void advance() {
    for (int64_t i = 0; i < per_row && runs; ++i) {
      __builtin_prefetch(run + offset, 0, 2);
      if ((offset += 64) >= bytes) offset = 0, run += stride, --runs;
    }
  }
};

struct Block {
  const float* values;  // kSteps for each row.
  const uint64_t* masks;
  uint64_t forced;     // Steps that count even where the value is zero.
  const float* dense;  // kSpan for each step.
  float* sums;         // kSpan for each row.
  bool is_first;
  Prefetcher ahead;
};

template <int V>
__attribute__((noinline)) void add_rows(Block& block, int64_t begin, int64_t end, int64_t vectors) {
  if constexpr (V > 1) {
    if (vectors < V) return add_rows<V - 1>(block, begin, end, vectors);
  }
  alignas(64) static constexpr float kZeros[kSpan] = {};
  Prefetcher ahead = block.ahead;
  const float* const dense = block.dense;
  for (int64_t i = begin; i < end; ++i) {
    const float* values = block.values + i * kSteps;
    float* kept = block.sums + i * kSpan;
    const float* before = block.is_first ? kZeros : kept;
    Floats sums[V];
    HEADRACE_UNROLL
    for (int v = 0; v < V; ++v) sums[v] = in_register(get(opaque(before) + v * kWidth));
    ahead.advance();
    for (int j = 0; j < kSteps; j += 16) __builtin_prefetch(values + kSteps + j);
    for (int j = 0; j < V * kWidth; j += 16) __builtin_prefetch(kept + kSpan + j);
    for (uint64_t mask = block.masks[i] | block.forced; mask; mask &= mask - 1) {
      const uint32_t k = __builtin_ctzll(mask);
      const Floats factor = splat(values[k]);
      const float* row = opaque(dense + k * kSpan);
      HEADRACE_UNROLL
      for (int v = 0; v < V; ++v) sums[v] = madd(factor, get(row + v * kWidth), sums[v]);
    }
    HEADRACE_UNROLL
    for (int v = 0; v < V; ++v) put(kept + v * kWidth, in_register(sums[v]));
  }
  block.ahead = ahead;
}

class Task {
 public:
  Task(const Product& p, const Side& sparse, const Side& dense, bool transposed)
      : p_(p), sparse_(sparse), dense_(dense), transposed_(transposed) {}

  void run(Range rows, Range columns) {
    const int64_t depth = p_.depth.size(), block_depth = depth_block(p_, depth);
    const int64_t most = lesser(kChunkRows, kChunkFloats / round_up(block_depth, kSteps));
    const int64_t chunks = ceil_div(rows.size(), most / kGroup * kGroup);
    const int64_t spans = ceil_div(columns.size(), kSpan);
    values_ = static_cast<float*>(scratch(0, kChunkFloats * sizeof(float)));
    sums_ = static_cast<float*>(scratch(1, kChunkRows * kSpan * sizeof(float)));
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      rows_ = share(rows.size(), kGroup, chunk, chunks).moved(rows.begin);
      for (int64_t k = 0; k < depth; k += block_depth) {
        depth_ = {k, lesser(depth, k + block_depth)};
        pack_sparse();
        Range span = share(columns.size(), kWidth, 0, spans).moved(columns.begin);
        for (int64_t i = 1; i <= spans; ++i) {
          const Range next = share(columns.size(), kWidth, i % spans, spans).moved(columns.begin);
          run_span(span, next);
          span = next;
        }
      }
    }
  }

 private:
  void pack_sparse() {
    const int64_t rows = rows_.size();
    for (int64_t k = depth_.begin, first = 0; k < depth_.end; k += kSteps, first += rows) {
      const int64_t steps = lesser(kSteps, depth_.end - k);
      for (int64_t i = 0; i < rows; i += kGroup) {
        const int64_t count = lesser(kGroup, rows - i);
        float* to = values_ + (first + i) * kSteps;
        copy_block(sparse_.at(rows_.begin + i, k), sparse_.stride, sparse_.step, count, steps, to,
                   kSteps);
        for (int64_t r = 0; r < count; ++r) {
          masks_[first + i + r] = nonzeros(to + r * kSteps) & low_bits(steps);
        }
      }
    }
  }

  static uint64_t low_bits(int64_t count) { return ~uint64_t{0} >> (kSteps - count); }

  // Returns whether the block is finite. Zero times anything else is NaN, and cannot be skipped.
  bool pack_dense(Range span, int64_t k, int64_t steps, float* to) const {
    Ints seen = {};
    const int64_t piece = dense_.panel_stride ? kWidth : span.size();
    for (int64_t j = 0; j < span.size(); j += piece) {
      seen |= copy_block(dense_.at(span.begin + j, k), dense_.step, dense_.stride, steps, piece,
                         to + j, kSpan);
    }
    return !fold_lanes<int32_t>(seen, [](auto a, auto b) { return a | b; });
  }

  Prefetcher dense_prefetcher(Range span, int64_t k) const {
    const int64_t steps = lesser(kSteps, depth_.end - k), rows = rows_.size();
    const float* first = dense_.at(span.begin, k);
    if (dense_.panel_stride) {
      return {first, ceil_div(span.size(), kPanel), steps * kPanel, dense_.panel_stride, rows};
    }
    if (dense_.stride == 1) return {first, steps, span.size(), dense_.step, rows};
    return {first, span.size(), steps, dense_.stride, rows};
  }

  void run_span(Range span, Range next) {
    alignas(64) float dense[kSteps * kSpan];
    const int64_t rows = rows_.size(), vectors = ceil_div(span.size(), kWidth);
    for (int64_t k = depth_.begin, first = 0; k < depth_.end; k += kSteps, first += rows) {
      const int64_t steps = lesser(kSteps, depth_.end - k);
      const bool is_last = k + steps == depth_.end;
      Block block = {
          values_ + first * kSteps,
          masks_ + first,
          pack_dense(span, k, steps, dense) ? 0 : low_bits(steps),
          dense,
          sums_,
          k == depth_.begin,
          is_last ? dense_prefetcher(next, depth_.begin) : dense_prefetcher(span, k + steps)};
      if (!is_last) {
        add_rows<kVectors>(block, 0, rows, vectors);
        continue;
      }
      for (int64_t i = 0; i < rows; i += kGroup) {
        const Range group = {i, lesser(rows, i + kGroup)};
        add_rows<kVectors>(block, group.begin, group.end, vectors);
        finish(group, span);
      }
    }
  }

  // Moves the sums of some rows to c.
  void finish(Range group, Range span) const {
    const float* sums = sums_ + group.begin * kSpan;
    if (!transposed_) return store_sums(sums, kSpan, group.moved(rows_.begin), span);
    alignas(64) float turned[kSpan * kGroup];
    copy_block(sums, 1, kSpan, span.size(), group.size(), turned, kGroup);
    store_sums(turned, kGroup, span, group.moved(rows_.begin));
  }

  void store_sums(const float* sums, int64_t stride, Range rows, Range columns) const {
    const bool accumulate = p_.accumulate || depth_.begin > 0;
    const Epilogue epilogue =
        depth_.end == p_.depth.size() ? p_.epilogue_at(columns.begin) : Epilogue();
    const int64_t c_stride = p_.rows.inner().c;
    const int64_t ahead = transposed_ ? kGroup : kGroup * c_stride;
    float* c = p_.c + columns.begin;
    // Several rows at once share the epilogue's branches.
    auto store = [&](auto& x, int64_t first) HEADRACE_LAMBDA {
      constexpr int kRows = sizeof x / sizeof x[0];
      int64_t at[kRows];
      for (int r = 0; r < kRows; ++r) at[r] = (first + r) * c_stride;
      const float* from = sums + (first - rows.begin) * stride;
      for_vectors(columns.size(), [&](int64_t j, int64_t n) HEADRACE_LAMBDA {
        HEADRACE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          x[r][0] = get(from + r * stride + j);
          if (accumulate) x[r][0] += get(c + at[r] + j, n);
          if (j % 16 == 0) __builtin_prefetch(c + at[r] + j + ahead, 0, 2);
        }
        epilogue.finish(x, c, at, j, n);
      });
    };
    int64_t i = rows.begin;
    for (Floats x[4][1]; i + 4 <= rows.end; i += 4) store(x, i);
    for (Floats x[1][1]; i < rows.end; ++i) store(x, i);
  }

  const Product& p_;
  const Side &sparse_, &dense_;
  const bool transposed_;  // Whether the lines of the sparse operand are the columns of c.
  Range rows_, depth_;
  float *values_, *sums_;
  uint64_t masks_[kChunkFloats / kSteps];
};

// The share of nonzeros, from some runs that are spread over an operand.
double density(const Side& side, int64_t depth) {
  constexpr int kRuns = 16;
  const bool along = side.step == 1;
  const int64_t runs = along ? side.lines : depth, length = along ? depth : side.lines;
  int count = 0;
  for (int64_t i = 0; i < kRuns; ++i) {
    const int64_t run = runs * i / kRuns, start = (length - kSteps) * (i * 7 % kRuns) / kRuns;
    count += __builtin_popcountll(nonzeros(along ? side.at(run, start) : side.at(start, run)));
  }
  return count / double{kRuns * kSteps};
}

// A cut into tasks, and the time that they would take as a share of the dense kernel's.
struct Cut {
  int64_t rows = 1, columns = 1;
  double cost = 1e9;
};

Cut best_cut(const Side& sparse, const Side& dense, int64_t depth, int64_t threads,
             bool transposed) {
  Cut best;
  if (sparse.panel_stride || sparse.lines < kSteps / (sparse.step == 1 ? 2 : 1)) return best;
  if (dense.lines < 64) return best;  // Fewer sums cannot hide the latency of a multiply-add.
  const double terms = 0.05 + 1.15 * density(sparse, depth) + (transposed ? 10.0 : 6.0) / depth;
  for (int64_t columns = 1; columns <= lesser(threads, dense.lines / 64); ++columns) {
    // Each task packs its own share of both operands.
    const int64_t rows = lesser(threads / columns, sparse.lines / kGroup);
    const double packing = 3.0 * rows / sparse.lines + 18.0 * columns / dense.lines;
    // The next op cuts c into whole rows, and is quicker if each core finds those that it wrote.
    const double handing_over = (transposed ? rows : columns) > 1 ? 8.0 / depth : 0;
    const double cost = (terms + packing + handing_over) * threads / (rows * columns);
    if (cost < best.cost) best = {rows, columns, cost};
  }
  return best;
}

}  // namespace

bool multiply_skipping_zeros(const Product& p) {
  if (p.batch.size() != 1 || p.rows.count != 1 || p.depth.count != 1) return false;
  const Axis &row = p.rows.inner(), &depth = p.depth.inner();
  const int64_t work = row.size * p.columns * depth.size;
  if (depth.size < kSteps || work < kLeastWork) return false;
  const int64_t threads = lesser(thread_count(), work / kTaskWork);
  const Side a = {p.a, row.size, row.a, depth.a};
  const Side b = p.packed ? Side{p.b, p.columns, 1, kPanel, depth.size * kPanel}
                          : Side{p.b, p.columns, p.column_stride, depth.b};
  if ((a.stride != 1 && a.step != 1) || (b.stride != 1 && b.step != 1)) return false;
  const Cut with_a = best_cut(a, b, depth.size, threads, false);
  const Cut with_b = best_cut(b, a, depth.size, threads, true);
  const bool transposed = with_b.cost < with_a.cost;
  const Cut cut = transposed ? with_b : with_a;
  if (cut.cost > 0.92) return false;
  const Side &sparse = transposed ? b : a, &dense = transposed ? a : b;
  parallel_for(cut.rows * cut.columns, [&](int64_t task) {
    Task(p, sparse, dense, transposed)
        .run(share(sparse.lines, kGroup, task / cut.columns, cut.rows),
             share(dense.lines, kGroup, task % cut.columns, cut.columns));
  });
  return true;
}

#else

// Skipping makes a load for each multiply-add, and has not been shown to gain on other processors.
bool multiply_skipping_zeros(const Product&) { return false; }

#endif

}  // namespace headrace::HEADRACE_ISA::contraction
