// Resampling images: bilinear resizes and crops, projections, and any filter that comes as a table.
#include "../kernel.h"
#include "../pool.h"
#include "simd.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int64_t kFloatsPerTask = 1 << 14;
using Quad = Vec<float, 4>;

// Along one axis, where an output lies. `low` is negative if that is outside the image.
struct Sample {
  int64_t low, high;
  float fraction;
};

// A product that is not fused with the next sum: its rounding decides what is inside the image.
float rounded_product(float a, float b) {
  volatile float product = a * b;
  return product;
}

Sample sample_at(float at, int64_t size) {
  const float below = __builtin_floorf(at);
  const int64_t low = below, high = low + (at > below);
  return {min(max<int64_t>(low, 0), size - 1), min(high, size - 1), at - below};
}

HEADRACE_INLINE Quad load_quad(const float* from) {
  Quad value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

HEADRACE_INLINE Quad load_quad(const uint8_t* from) {
  const Vec<int32_t, 4> wide = {from[0], from[1], from[2], from[3]};
  return __builtin_convertvector(wide, Quad);
}

// One image, and the columns that are wanted of it.
template <class T>
struct Source {
  const T *pixels, *end_of_batch;
  int64_t width, channels;
  const Sample* columns;
  int64_t count;
  float fill;

  // Interpolates a row along its length. It may write three floats too many.
  void stretch(int64_t y, float* out) const {
    const T* row = pixels + y * width * channels;
    const int64_t depth = channels, safe = end_of_batch - row - round_up(depth, 4);
    for (const Sample *x = columns, *end = x + count; x < end; ++x, out += depth) {
      const float fraction = x->fraction;
      if (x->low < 0) {
        for (int64_t c = 0; c < depth; ++c) out[c] = 0;
        continue;
      }
      const T *left = row + x->low * depth, *right = row + x->high * depth;
      if (x->high * depth > safe) {
        for (int64_t c = 0; c < depth; ++c) out[c] = left[c] + (right[c] - left[c]) * fraction;
        continue;
      }
      int64_t c = 0;
      do {
        const Quad a = load_quad(left + c), value = a + (load_quad(right + c) - a) * fraction;
        __builtin_memcpy(out + c, &value, sizeof value);
      } while ((c += 4) < depth);
    }
  }

  void resample(const Sample* rows, int64_t row_count, float* out) const {
    const int64_t length = count * channels, room = round_up(length + 4, kLanes<float>);
    float *top = static_cast<float*>(scratch(1, 2 * room * sizeof(float))), *bottom = top + room;
    int64_t top_row = -1, bottom_row = -1;
    bool overhangs = false;
    for (int64_t x = 0; x < count; ++x) overhangs |= columns[x].low < 0;
    for (const Sample* y = rows; y < rows + row_count; ++y, out += length) {
      if (y->low < 0) {
        for (int64_t i = 0; i < length; ++i) out[i] = fill;
        continue;
      }
      if (y->low == bottom_row && y->low != top_row) {
        float* const spare = top;
        top = bottom, bottom = spare, top_row = bottom_row, bottom_row = -1;
      }
      if (y->low != top_row) stretch(top_row = y->low, top);
      if (y->high != bottom_row) stretch(bottom_row = y->high, bottom);
      const float fraction = y->fraction;
      for (int64_t i = 0; i < length; i += kLanes<float>) {
        const Vec<float> a = load(top + i), value = a + (load(bottom + i) - a) * fraction;
        i + kLanes<float> <= length ? store(out + i, value)
                                    : store_partial(out + i, value, length - i);
      }
      for (int64_t x = 0; overhangs && x < count; ++x) {
        for (int64_t c = 0; columns[x].low < 0 && c < channels; ++c) out[x * channels + c] = fill;
      }
    }
  }
};

// Parameters: the size of an input element, the input's shape, then the output's first three sizes.
// `place(output, axis, index)` gives a Sample, and `owner(output)` the image that it comes from.
template <class T, class Place, class Owner>
void sample_images(const int64_t* params, const void* input, void* output, float fill, Place place,
                   Owner owner) {
  const int64_t width = params[3], channels = params[4], size = params[2] * width * channels;
  const int64_t rows = params[6], columns = params[7], total = params[5] * rows;
  const int64_t per_task = max<int64_t>(8, kFloatsPerTask / (columns * channels));
  const T* images = static_cast<const T*>(input);
  parallel_for(ceil_div(total, per_task), [&](int64_t task) {
    Sample* across = static_cast<Sample*>(scratch(0, (columns + per_task) * sizeof(Sample)));
    Sample* down = across + columns;
    const int64_t end = min(total, (task + 1) * per_task);
    for (int64_t row = task * per_task, count; row < end; row += count) {
      const int64_t n = row / rows, first = row % rows;
      count = min(rows - first, end - row);
      for (int64_t x = 0; x < columns; ++x) across[x] = place(n, 1, x);
      for (int64_t y = 0; y < count; ++y) down[y] = place(n, 0, first + y);
      const T *image = images + owner(n) * size, *limit = images + params[1] * size;
      const Source<T> source{image, limit, width, channels, across, columns, fill};
      source.resample(down, count, static_cast<float*>(output) + row * columns * channels);
    }
  });
}

template <class... Arguments>
void sample_any(const int64_t* params, Arguments... arguments) {
  params[0] == 1 ? sample_images<uint8_t>(params, arguments...)
                 : sample_images<float>(params, arguments...);
}

enum FillMode { kConstant, kReflect, kWrap, kNearest };

// A coordinate outside the image, moved to the one that fills it. It is -2 if there is none.
float folded(float at, int64_t size, int64_t mode) {
  const float last = size - 1;
  if (at >= 0 && at <= last) return at;
  if (mode == kConstant) return at > -2 && at < last + 2 ? at : -2;
  if (mode == kReflect) {
    at = at < 0 ? -at - 1 : at;
    if (at >= 2 * size) at = __builtin_fmodf(at, 2 * size);
    if (at >= size) at = 2 * size - at - 1;
  } else if (mode == kWrap) {
    at = size == 1 ? 0 : at + size * ((at < 0) - __builtin_truncf(at / last));
  }
  return at == at ? min(max(at, 0.0f), last) : -2;
}

}  // namespace

// Reads: float images, transforms, the fill value. Parameters: the images' shape, the output's
// height and width, whether each image has its own transform, whether to interpolate, a FillMode.
HEADRACE_KERNEL(project_images) {
  const int64_t height = params[1], width = params[2], channels = params[3], rows = params[4];
  const int64_t columns = params[5], total = params[0] * rows, mode = params[8];
  const int64_t per_task = ceil_div(kFloatsPerTask, columns * channels);
  parallel_for(ceil_div(total, per_task), [&](int64_t task) {
    float* fill = static_cast<float*>(scratch(0, channels * sizeof(float)));
    for (int64_t c = 0; c < channels; ++c) fill[c] = *static_cast<const float*>(buffers[2]);
    for (int64_t row = task * per_task; row < min(total, (task + 1) * per_task); ++row) {
      const int64_t n = row / rows;
      const float* image = static_cast<const float*>(buffers[0]) + n * height * width * channels;
      const float* t = static_cast<const float*>(buffers[1]) + 8 * n * params[6];
      float* out = static_cast<float*>(buffers[3]) + row * columns * channels;
      const auto pixel = [&](int64_t y, int64_t x) {
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        return inside ? image + (y * width + x) * channels : fill;
      };
      const float down = row % rows;
      for (int64_t column = 0; column < columns; ++column, out += channels) {
        const auto dot = [&](int i) {
          return rounded_product(t[i], column) + rounded_product(t[i + 1], down);
        };
        const float depth = dot(6) + 1;
        const float x = depth == 0 ? -2 : folded((dot(0) + t[2]) / depth, width, mode);
        const float y = folded((dot(3) + t[5]) / depth, height, mode);
        if (!params[7]) {
          const float* nearest = pixel(__builtin_roundf(y), __builtin_roundf(x));
          for (int64_t c = 0; c < channels; ++c) out[c] = nearest[c];
          continue;
        }
        const int64_t top = __builtin_floorf(y), left = __builtin_floorf(x);
        const float *a = pixel(top, left), *b = pixel(top, left + 1), *c = pixel(top + 1, left);
        const float *d = pixel(top + 1, left + 1), right = x - left, lower = y - top;
        for (int64_t i = 0; i < channels; ++i) {
          out[i] = (1 - lower) * ((1 - right) * a[i] + right * b[i]) +
                   lower * ((1 - right) * c[i] + right * d[i]);
        }
      }
    }
  });
  return 0;
}

// Parameters: those of `sample_images`, align_corners, half_pixel_centers.
HEADRACE_KERNEL(resize_bilinear) {
  float steps[2];
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t count = params[6 + axis], ends = params[8] && count > 1;
    steps[axis] = static_cast<float>(params[2 + axis] - ends) / static_cast<float>(count - ends);
  }
  const float half = params[9] ? 0.5f : 0.0f;
  const auto place = [&](int64_t, int axis, int64_t i) {
    return sample_at(rounded_product(i + half, steps[axis]) - half, params[2 + axis]);
  };
  sample_any(params, buffers[0], buffers[1], 0.0f, place, [](int64_t n) { return n; });
  return 0;
}

// Reads: the images, the boxes, their images' numbers.
// Parameters: those of `sample_images`, and the bits of the value for what is outside.
HEADRACE_KERNEL(crop_bilinear) {
  const float* boxes = static_cast<const float*>(buffers[1]);
  const int32_t* owners = static_cast<const int32_t*>(buffers[2]);
  for (int64_t i = 0; i < 4 * params[5]; ++i) {
    if (!__builtin_isfinite(boxes[i]) || owners[i / 4] < 0 || owners[i / 4] >= params[1]) return 1;
  }
  const auto place = [&](int64_t n, int axis, int64_t i) {
    const int64_t size = params[2 + axis], count = params[6 + axis];
    const float start = boxes[4 * n + axis], end = boxes[4 * n + axis + 2], last = size - 1;
    const float at = count == 1 ? 0.5f * (start + end) * last
                                : rounded_product(start, last) +
                                      rounded_product(i, (end - start) * last / (count - 1));
    return at >= 0 && at <= last ? sample_at(at, size) : Sample{-1, -1, 0};
  };
  const float fill = bit_cast<float>(static_cast<int32_t>(params[8]));
  sample_any(params, buffers[0], buffers[3], fill, place, [&](int64_t n) { return owners[n]; });
  return 0;
}

// From [outer, size, inner] to [outer, count, inner], each output a weighted sum of `taps` inputs.
// Reads: the floats, then sources and weights [count, taps]. Parameters: outer, size, count, inner,
// taps.
HEADRACE_KERNEL(resample_axis) {
  const int64_t size = params[1], count = params[2], inner = params[3], taps = params[4];
  const int64_t total = params[0] * count, per_task = ceil_div(4 * kFloatsPerTask, inner * taps);
  parallel_for(ceil_div(total, per_task), [&](int64_t task) {
    const int64_t first = task * per_task, end = min(total, first + per_task);
    const float* in = static_cast<const float*>(buffers[0]) + first / count * size * inner;
    for (int64_t row = first, j = first % count; row < end; ++row) {
      const int32_t* sources = static_cast<const int32_t*>(buffers[1]) + j * taps;
      const float* weights = static_cast<const float*>(buffers[2]) + j * taps;
      float* out = static_cast<float*>(buffers[3]) + row * inner;
      const auto sum = [&](auto read) {
        Vec<float> value{};
        for (int64_t k = 0; k < taps; ++k) {
          if (weights[k] != 0) value += read(in + sources[k] * inner) * weights[k];
        }
        return value;
      };
      int64_t i = 0;
      for (; i + kLanes<float> <= inner; i += kLanes<float>) {
        store(out + i, sum([&](const float* from) { return load(from + i); }));
      }
      if (const int64_t rest = inner - i) {
        const auto read = [&](const float* from) { return load_partial(from + i, rest); };
        store_partial(out + i, sum(read), rest);
      }
      if (++j == count) j = 0, in += size * inner;
    }
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA
