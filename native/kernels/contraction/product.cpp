// Cuts a product into tasks for the threads, and each task into blocks for the caches.
//
// A block of b stays in the second-level cache while strips of a, read where they lie, pass over
// it. The order in which an element's terms are added depends on the shapes alone: not on the
// number of threads, nor on whether b was packed beforehand.
#include "product.h"

#include "kernel.h"
#include "pool.h"

namespace headrace::HEADRACE_ISA::contraction {
namespace {

constexpr int64_t kBlockFloats = 64 * 1024;  // Of b.

// Lists where the indices of a range lie in a, and in the `other` operand.
void list_offsets(const Axes& axes, Range range, int64_t* in_a, int64_t Axis::* other,
                  int64_t* in_other) {
  const int64_t a_stride = axes.inner().a, other_stride = axes.inner().*other;
  for (int64_t index = range.begin; index < range.end;) {
    const Axis at = axes.locate(index);
    const int64_t run = lesser(at.size, range.end - index), start = at.*other;
    for (int64_t i = 0, x = at.a, y = start; i < run; ++i, x += a_stride, y += other_stride) {
      in_a[i] = x, in_other[i] = y;
    }
    index += run, in_a += run, in_other += run;
  }
}

// Whether several axes of depth step through b as one would.
bool steps_evenly(const Axes& depth) {
  for (int64_t i = 1; i < depth.count; ++i) {
    if (depth.axis[i - 1].b != depth.axis[i].b * depth.axis[i].size) return false;
  }
  return true;
}

bool wants_dot_products(const Product& p, int64_t rows) {
  const Axis& depth = p.depth.inner();
  return !p.packed && !p.accumulate && rows <= kFewRows && p.depth.count == 1 && depth.a == 1 &&
         depth.b == 1 && depth.size >= 8;
}

void run_dot_products(const Product& p, Axis base, Range rows, Range columns, Range depth) {
  constexpr int64_t kColumns = 64;  // Later rows find these in the cache.
  for (int64_t j = columns.begin; j < columns.end; j += kColumns) {
    const int64_t count = lesser(kColumns, columns.end - j);
    const Epilogue epilogue = p.epilogue_at(base.c + j);
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const Axis row = p.rows.locate(i);
      float sums[kColumns] = {};
      dot_products(p.a + base.a + row.a + depth.begin,
                   p.b + base.b + j * p.column_stride + depth.begin, p.column_stride, depth.size(),
                   count, sums);
      for (int64_t v = 0; v < count; v += kWidth) {
        epilogue.finish(get(sums + v), p.c + base.c + j, row.c, v, count - v);
      }
    }
  }
}

// Runs strips over some rows, with the block of b that `s` describes. `next_b` is the packed
// block that follows, if any: weights come from main memory.
void run_rows(const Product& p, Strip& s, const float* a, Range rows, const int64_t* a_steps,
              bool pack_a, const float* next_b) {
  int64_t a_rows[kRowBlock], c_rows[kRowBlock], packed_steps[kMaxDepthBlock];
  const int64_t strip_stride = round_up(s.depth * kTileRows, 32) + 48;  // An odd number of lines.
  float* packed = nullptr;
  if (pack_a) {
    packed = static_cast<float*>(scratch(1, kRowBlock / kTileRows * strip_stride * sizeof(float)));
    for (int64_t k = 0; k < s.depth; ++k) packed_steps[k] = k * kTileRows;
  }
  s.a_steps = pack_a ? packed_steps : a_steps;
  // The first strips share the work of fetching the next block of b. The rest fetch rows of a.
  const int64_t b_bytes = s.depth * kPanel * sizeof(float), panels = ceil_div(s.columns, kPanel);
  const int64_t b_step = 2 * kPanel * sizeof(float) / lesser(rows.size() / kTileRows + 1, 16);
  int64_t fetched = next_b ? 0 : b_bytes;
  const int64_t row_stride = p.rows.inner().a;
  const bool fetches_a = !pack_a && p.depth.count == 1 && row_stride == s.depth;
  const int64_t a_step = fetches_a ? ceil_div(2 * kTileRows * sizeof(float), panels) : 0;
  for (int64_t first = rows.begin; first < rows.end; first += kRowBlock) {
    const int64_t count = lesser(kRowBlock, rows.end - first);
    list_offsets(p.rows, {first, first + count}, a_rows, &Axis::c, c_rows);
    if (pack_a) pack_rows(a, a_rows, count, a_steps, s.depth, packed, strip_stride);
    for (int64_t i = 0, height; i < count; i += height) {
      // Two strips of four rows keep the multipliers busier than one of six and one of two.
      const int64_t left = count - i;
      height = !pack_a && !s.unpacked && left > kTileRows && left < kTileRows + 3
                   ? 4
                   : lesser(kTileRows, left);
      for (int64_t r = 0; r < height; ++r) {
        s.a[r] = pack_a ? packed + i / kTileRows * strip_stride + r : a + a_rows[i + r];
      }
      s.c_rows = c_rows + i;
      if (fetched < b_bytes) {
        s.ahead = next_b + fetched / sizeof(float), s.ahead_stride = s.panel_stride;
        s.ahead_step = b_step, fetched += b_step * (s.depth / 2);
      } else {
        s.ahead = s.a[0] + (fetches_a ? 2 * kTileRows * row_stride : 0);
        s.ahead_step = a_step, s.ahead_stride = a_step * s.depth / (2 * sizeof(float));
      }
      s.unpacked ? multiply_strip_and_pack(s) : multiply_strip(s, height);
      s.unpacked = nullptr;
    }
  }
}

void run_blocks(const Product& p, Range batches, Range rows, Range columns, Range depth) {
  const int64_t all_rows = p.rows.size(), all_depth = p.depth.size();
  if (wants_dot_products(p, all_rows)) {
    for (int64_t i = batches.begin; i < batches.end; ++i) {
      run_dot_products(p, p.batch.locate(i), rows, columns, depth);
    }
    return;
  }
  const int64_t b_step = p.depth.inner().b;
  const bool plain = !p.packed && p.column_stride == 1 && steps_evenly(p.depth);
  const bool a_is_strided = p.a_is_strided();
  // With few rows, memory is the limit: shallow, wide blocks read b nearly in order.
  const bool streams = plain && all_rows <= kFewRows && b_step > 8 * kWidth;
  const int64_t block_depth =
      greater(1, streams ? lesser(16, depth.size()) : depth_block(p, depth.size()));
  const int64_t blocks = greater(1, ceil_div(depth.size(), block_depth));
  const bool in_place =
      streams ||
      (plain && (rows.size() <= kTileRows || b_step <= kPanel || block_depth * b_step <= 4096));
  const int64_t widest = greater(1, kBlockFloats / block_depth / kPanel) * kPanel;
  const int64_t block_width =
      round_up(ceil_div(columns.size(), ceil_div(columns.size(), widest)), kPanel);

  int64_t a_steps[kMaxDepthBlock], b_steps[kMaxDepthBlock], listed = -1;
  Strip s;
  s.unpacked = nullptr, s.unpacked_step = b_step;
  for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
    const Axis base = p.batch.locate(batch);
    for (int64_t j = columns.begin; j < columns.end; j += s.columns) {
      s.columns = lesser(block_width, columns.end - j);
      s.c = p.c + base.c + j;
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t k = lesser(depth.begin + block * block_depth, depth.end);
        s.depth = lesser(block_depth, depth.end - k);
        if (listed != k) list_offsets(p.depth, {k, k + s.depth}, a_steps, &Axis::b, b_steps);
        listed = k;
        s.accumulate = p.accumulate || block > 0;
        s.epilogue = block + 1 == blocks ? p.epilogue_at(base.c + j) : Epilogue();
        s.b_step = kPanel;
        if (p.packed) {
          s.b = p.b + base.b + j * all_depth + k * kPanel;
          s.panel_stride = all_depth * kPanel;
        } else if (in_place) {
          s.b = p.b + base.b + j + k * b_step;
          s.b_step = b_step, s.panel_stride = kPanel;
        } else {
          s.panel_stride = (s.depth + 1) * kPanel;
          const int64_t floats = ceil_div(s.columns, kPanel) * s.panel_stride;
          float* packed = static_cast<float*>(scratch(0, floats * sizeof(float)));
          const int64_t later = plain && rows.size() >= kTileRows ? s.columns / kPanel : 0;
          if (later) s.unpacked = p.b + base.b + j + k * b_step;
          if (later * kPanel < s.columns) {
            pack_columns(p.b + base.b + (j + later * kPanel) * p.column_stride, b_steps, s.depth,
                         p.column_stride, s.columns - later * kPanel,
                         packed + later * s.panel_stride, s.panel_stride);
          }
          s.b = packed;
        }
        const float* next_b = nullptr;
        if (p.packed && block + 1 < blocks) {
          next_b = s.b + s.depth * kPanel;
        } else if (p.packed && j + s.columns < columns.end) {
          next_b = p.b + base.b + (j + s.columns) * all_depth + depth.begin * kPanel;
        } else if (p.packed && batch + 1 < batches.end) {
          next_b = p.b + p.batch.locate(batch + 1).b + columns.begin * all_depth;
        }
        run_rows(p, s, p.a + base.a, rows, a_steps, a_is_strided && s.columns > 2 * kPanel, next_b);
      }
    }
  }
}

struct Grid {
  int64_t batches, rows, columns;
};

// How to cut a product into tasks. Each task reads, and perhaps packs, its own share of a and b.
Grid choose_grid(const Product& p, int64_t batches, int64_t rows, int64_t depth) {
  const int64_t work = batches * greater(rows, 4) * round_up(p.columns, kWidth) * greater(depth, 8);
  const int64_t threads = lesser(thread_count(), work / kTaskWork);
  if (threads <= 1) return {1, 1, 1};
  const int64_t strips = ceil_div(rows, kTileRows), panels = ceil_div(p.columns, kPanel);
  const int64_t a_cost = p.depth.inner().a > 4 ? 12 : 5, b_cost = p.packed ? 6 : 10;
  Grid best = {1, 1, 1};
  double least = 1e300, discount = 1;
  // More tasks than threads absorb a slow thread, so they win a near tie.
  for (int64_t rounds = 1; rounds <= 8; rounds *= 2, discount *= 0.98) {
    if (rounds > 1 && work < 8 * kTaskWork * threads * rounds) break;
    const int64_t tasks = threads * rounds;
    for (int64_t by_batch = lesser(batches, tasks); by_batch >= 1; by_batch /= 2) {
      for (int64_t by_row = lesser(strips, tasks / by_batch); by_row >= 1; by_row /= 2) {
        const int64_t by_column = lesser(panels, tasks / by_batch / by_row);
        const int64_t height = lesser(rows, ceil_div(strips, by_row) * kTileRows);
        const int64_t width = ceil_div(panels, by_column) * kPanel;
        const int64_t turns = ceil_div(by_batch * by_row * by_column, threads);
        // A thread's later tasks find a small packed b in its cache.
        const bool warm = p.packed && by_column == 1 && depth * width <= kBlockFloats;
        // Where tasks share rows of c, prefetchers pull lines back and forth between their cores.
        const int64_t row_cost =
            a_cost + (by_column > 1 ? 4096 / lesser(depth + 1, kMaxDepthBlock) : 0);
        const double cost =
            discount * ceil_div(batches, by_batch) *
            (turns * height * (width + row_cost) + (warm ? 1 : turns) * b_cost * width);
        if (cost < least) least = cost, best = {by_batch, by_row, by_column};
      }
    }
  }
  return best;
}

// Tasks take parts of the depth, cut at multiples of `unit`, and their results are added in order.
void multiply_by_parts(const Product& p, int64_t parts, int64_t unit) {
  constexpr int64_t kMaxAxes = 64;
  const int64_t rows = p.rows.size(), depth = p.depth.size();
  Axis dense[kMaxAxes];
  int64_t size = p.columns;
  for (int64_t i = p.rows.count - 1; i >= 0; --i) {
    dense[i] = p.rows.axis[i], dense[i].c = size;
    size *= dense[i].size;
  }
  const int64_t stride = round_up(size, 16) + 16;
  float* partial = static_cast<float*>(scratch(2, parts * stride * sizeof(float)));
  parallel_for(parts, [&](int64_t part) {
    Product own = p;
    own.rows.axis = dense, own.c = partial + part * stride, own.epilogue = {};
    run_blocks(own, {0, 1}, {0, rows}, {0, p.columns}, share(depth, unit, part, parts));
  });
  const int64_t tasks = greater(1, lesser(thread_count(), parts * size / (1 << 15)));
  parallel_for(tasks, [&](int64_t task) {
    const Range own = share(rows, 1, task, tasks);
    const Epilogue epilogue = p.epilogue;
    for (int64_t i = own.begin; i < own.end; ++i) {
      const int64_t at = p.rows.locate(i).c;
      const float* row = partial + i * p.columns;
      for_vectors(p.columns, [&](int64_t j, int64_t n) HEADRACE_LAMBDA {
        Floats sum = get(row + j, n);
        for (int64_t part = 1; part < parts; ++part) sum += get(row + part * stride + j, n);
        epilogue.finish(sum, p.c, at, j, n);
      });
    }
  });
}

// An optimizer gives each thread whole rows of a weight matrix. Where cores share no cache, it pays
// for the next product to leave each row with the thread that wrote it.
bool keeps_weights_apart(const Product& p, int64_t blocks, int64_t block_depth) {
  const int64_t rows = p.rows.size(), threads = thread_count();
  return !p.packed && !p.accumulate && p.column_stride == 1 && p.depth.count == 1 && threads > 1 &&
         blocks % threads == 0 && rows > kFewRows && 3 * rows <= block_depth &&
         rows * p.columns * block_depth >= 8 * kTaskWork && blocks * rows * p.columns <= 1 << 20;
}

// Reads the three counts of axes and then the axes, and returns what follows them.
const int64_t* read_axes(const int64_t* params, Product& p) {
  const Axis* axes = reinterpret_cast<const Axis*>(params + 3);
  p.batch = {axes, params[0]};
  p.rows = {p.batch.axis + params[0], params[1]};
  p.depth = {p.rows.axis + params[1], params[2]};
  return reinterpret_cast<const int64_t*>(p.depth.axis + params[2]);
}

}  // namespace

void multiply(const Product& p, bool may_split_depth) {
  const int64_t batches = p.batch.size(), rows = p.rows.size(), depth = p.depth.size();
  if (batches == 0 || rows == 0 || p.columns == 0) return;
  if (may_split_depth && batches == 1 && depth >= 4096 && rows * p.columns <= 8 * depth &&
      rows * p.columns <= 32768) {
    int64_t parts = 4;
    while (parts < 32 && depth >= 4096 * parts) parts *= 2;
    if (rows * p.columns * depth >= 2 * kTaskWork) return multiply_by_parts(p, parts, 16);
  }
  if (multiply_skipping_zeros(p)) return;
  // One part for each block of depth adds the terms in the usual order.
  const int64_t block_depth = greater(1, depth_block(p, depth)),
                blocks = ceil_div(depth, block_depth);
  if (may_split_depth && batches == 1 && keeps_weights_apart(p, blocks, block_depth)) {
    return multiply_by_parts(p, blocks, block_depth);
  }
  const Grid grid = choose_grid(p, batches, rows, depth);
  parallel_for(grid.batches * grid.rows * grid.columns, [&](int64_t task) {
    const int64_t outer = task / grid.columns;
    run_blocks(p, share(batches, 1, outer / grid.rows, grid.batches),
               share(rows, kTileRows, outer % grid.rows, grid.rows),
               share(p.columns, kPanel, task % grid.columns, grid.columns), {0, depth});
  });
}

// Reads a, b and the epilogue's operands; writes c. Params: the epilogue, channels, packed, a
// count, and for each product its start in a, b and c, columns, their stride in b, and its axes.
HEADRACE_KERNEL(contract) {
  void* const* rest = buffers + 2;
  Product p = {};
  p.epilogue = Epilogue(params, rest);
  params += Epilogue::kParams;
  p.channels = params[0], p.packed = params[1];
  const int64_t count = params[2];
  params += 3;
  for (int64_t i = 0; i < count; ++i) {
    Product own = p;
    own.a = static_cast<const float*>(buffers[0]) + params[0];
    own.b = static_cast<const float*>(buffers[1]) + params[1];
    own.c = static_cast<float*>(*rest) + params[2];
    if (own.epilogue.residual) own.epilogue.residual += params[2];
    own.columns = params[3], own.column_stride = params[4];
    params = read_axes(params + 5, own);
    multiply(own);
  }
  return 0;
}

// Reads b and writes it packed. Params: those of one product of `contract`.
HEADRACE_KERNEL(pack_weights) {
  Product p = {};
  read_axes(params + 5, p);
  const float* b = static_cast<const float*>(buffers[0]) + params[1];
  float* packed = static_cast<float*>(buffers[1]);
  const int64_t columns = params[3], stride = params[4], depth = p.depth.size();
  parallel_for(ceil_div(depth, kMaxDepthBlock), [&](int64_t block) {
    const Range range = {block * kMaxDepthBlock, lesser(depth, (block + 1) * kMaxDepthBlock)};
    int64_t unused[kMaxDepthBlock], steps[kMaxDepthBlock];
    list_offsets(p.depth, range, unused, &Axis::b, steps);
    pack_columns(b, steps, range.size(), stride, columns, packed + range.begin * kPanel,
                 depth * kPanel);
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA::contraction
