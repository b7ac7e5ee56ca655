// The strided matrix product behind MatMul, Einsum and convolutions.
//
// c[batch, row, column] = sum over depth of a[batch, row, depth] * b[batch, depth, column],
// where batch, row and depth each stand for any number of strided axes. A convolution is the case
// in which the row axes (image, y, x) and the depth axes (tap, channel) step through the same
// input.
#pragma once

#include "floats.h"

namespace headrace::HEADRACE_ISA::contraction {

// The register tile is kTileRows by one panel: 12 accumulators of 16 registers, or 24 of 32.
constexpr int kTileRows = 6;
#if HEADRACE_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kPanelVectors = 4;
#else
constexpr int kPanelVectors = 2;
#endif
constexpr int kRowBlock = 16 * kTileRows;  // The most rows that are packed at once.
constexpr int kPanel = kPanelVectors * kWidth;
constexpr int64_t kMaxDepthBlock = 512;
constexpr int64_t kTaskWork = 16384 * kWidth;  // Multiply-adds that are worth waking a thread for.
constexpr int64_t kFewRows = 3;                // Up to here, packing b costs more than it saves.

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
  Range moved(int64_t by) const { return {begin + by, end + by}; }
};

// Part `index` of `parts` of [0, size), cut at multiples of `unit`.
inline Range share(int64_t size, int64_t unit, int64_t index, int64_t parts) {
  if (parts == 1) return {0, size};
  const int64_t units = ceil_div(size, unit);
  return {units * index / parts * unit, lesser(size, units * (index + 1) / parts * unit)};
}

// The size of an axis, and its stride in each operand.
struct Axis {
  int64_t size, a, b, c;
};

// Axes, outermost first, that one index runs through. There is at least one.
struct Axes {
  const Axis* axis;
  int64_t count;

  const Axis& inner() const { return axis[count - 1]; }

  int64_t size() const {
    int64_t product = 1;
    for (int64_t i = 0; i < count; ++i) product *= axis[i].size;
    return product;
  }

  // Where an index lies in each operand. `size` is how many indices remain along the inner axis.
  Axis locate(int64_t index) const {
    Axis at = {};
    for (int64_t i = count - 1; i >= 0; --i) {
      int64_t step = index;
      if (i > 0) index /= axis[i].size, step -= index * axis[i].size;
      if (i == count - 1) at.size = axis[i].size - step;
      at.a += step * axis[i].a, at.b += step * axis[i].b, at.c += step * axis[i].c;
    }
    return at;
  }
};

struct Product {
  Axes batch, rows, depth;
  int64_t columns;
  int64_t column_stride;  // In b. Columns are adjacent in c.
  const float* a;
  const float* b;
  float* c;
  bool packed = false;      // b is [panel][depth][kPanel], as `pack_columns` leaves it.
  bool accumulate = false;  // Add to what c holds.
  int64_t channels = 1;     // The length of the epilogue's vectors: the last axis of c.
  Epilogue epilogue = {};

  // The epilogue for the part of c that starts at `offset` within the first row of a batch.
  Epilogue epilogue_at(int64_t offset) const {
    Epilogue moved = epilogue;
    if (moved.scale) moved.scale += offset % channels;
    if (moved.bias) moved.bias += offset % channels;
    if (moved.slope) moved.slope += offset % channels;
    if (moved.residual) moved.residual += offset;
    return moved;
  }

  // Then a is packed anew for each block of columns, so those had better be wide than deep.
  bool a_is_strided() const { return depth.inner().a > 4 && rows.size() > kFewRows; }
};

// How many terms of a sum are added up before they join those in c.
inline int64_t depth_block(const Product& p, int64_t depth) {
  return ceil_div(depth, greater(1, ceil_div(depth, kMaxDepthBlock >> p.a_is_strided())));
}

// Computes a product on all threads. It uses scratch slots 0, 1 and, if `may_split_depth`, 2.
void multiply(const Product& product, bool may_split_depth = true);

// The same, if one operand has enough zeros for it to pay. Otherwise false, with nothing done.
bool multiply_skipping_zeros(const Product& product);

// Up to kTileRows rows of a product, over a block of columns and of depth.
struct Strip {
  const float* a[kTileRows];
  const int64_t* a_steps;  // Where each step of depth lies, from the start of a row.
  int64_t depth;
  const float* b;
  int64_t b_step, panel_stride;
  const float* unpacked;  // If set, whole panels of `b` have yet to be filled from here.
  int64_t unpacked_step;
  int64_t columns;
  float* c;
  const int64_t* c_rows;
  bool accumulate;
  Epilogue epilogue;
  // What to prefetch meanwhile: a run of memory for each panel, at `ahead_step` bytes for every two
  // steps of depth.
  const float* ahead;
  int64_t ahead_stride, ahead_step;
};

void multiply_strip(const Strip& strip, int64_t rows);

// For kTileRows rows. It packs b as it goes, which hides the wait for memory behind arithmetic.
void multiply_strip_and_pack(const Strip& strip);

// c[j] = the dot product of `a` with b + j * stride.
void dot_products(const float* a, const float* b, int64_t stride, int64_t depth, int64_t count,
                  float* c);

// Copies b[steps[k] + j * stride] to to[j / kPanel * panel_stride + k * kPanel + j % kPanel],
// and fills the last vector of each step with zeros.
void pack_columns(const float* b, const int64_t* steps, int64_t depth, int64_t stride,
                  int64_t columns, float* to, int64_t panel_stride);

// Copies a[rows[i] + steps[k]] to to[i / kTileRows * strip_stride + k * kTileRows + i % kTileRows].
// Each strip needs room for three more steps.
void pack_rows(const float* a, const int64_t* rows, int64_t count, const int64_t* steps,
               int64_t depth, float* to, int64_t strip_stride);

}  // namespace headrace::HEADRACE_ISA::contraction
