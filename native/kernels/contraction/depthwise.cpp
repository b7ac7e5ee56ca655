// Depthwise convolution with one filter per channel, and its gradients. Params start with a Window.
#include "kernel.h"
#include "window.h"

namespace headrace::HEADRACE_ISA::contraction {
namespace {

struct Depthwise {
  Window w;
  const float* input;
  const float* filter;
  float* out;
  Epilogue epilogue;
};

void any_rows(const Depthwise& d, int64_t begin, int64_t end) {
  for_pixels<9>(d.w, begin, end,
                [d](int64_t output, int64_t corner, const Tap* taps, int64_t count)
                    HEADRACE_LAMBDA {
                      for_vectors(d.w.channels, [&](int64_t c, int64_t n) HEADRACE_LAMBDA {
                        Floats sum = {};
                        for (int64_t t = 0; t < count; ++t) {
                          sum = madd(get(d.input + corner + taps[t].input + c, n),
                                     get(d.filter + taps[t].filter + c, n), sum);
                        }
                        d.epilogue.finish(sum, d.out, output, c, n);
                      });
                    });
}

constexpr int kPixels = 7;

// A square filter of a common size: neighbouring pixels share their loads of inputs and weights.
template <int kSize, int kStride>
void square_rows(const Depthwise& d, int64_t begin, int64_t end) {
  constexpr int kSpan = (kPixels - 1) * kStride + kSize;
  const Window w = d.w;
  const Epilogue epilogue = d.epilogue;
  const float* zeros = zero_pixel(w.channels);
  for (int64_t row = begin; row < end; ++row) {
    const int64_t image = row / w.out_height, y = row % w.out_height * kStride - w.top;
    for (int64_t next = 0; next < w.out_width; next += kPixels) {
      // The last pixels and the last channels overlap those before them.
      const int64_t first = lesser(next, w.out_width - kPixels), x = first * kStride - w.left;
      const float* pixels[kSize][kSpan];
      int64_t outputs[kPixels];
      for (int i = 0; i < kPixels; ++i) outputs[i] = (row * w.out_width + first + i) * w.channels;
      for (int ky = 0; ky < kSize; ++ky) {
        const float* from = d.input + w.at(image, y + ky, x);
        if (w.has(y + ky, x) && x + kSpan <= w.width) {
          for (int i = 0; i < kSpan; ++i) pixels[ky][i] = from + i * w.channels;
        } else {
          for (int i = 0; i < kSpan; ++i) {
            pixels[ky][i] = w.has(y + ky, x + i) ? from + i * w.channels : zeros;
          }
        }
      }
      const float* newest[kStride];  // The rows that no earlier output row has read.
      for (int i = 0; i < kStride; ++i)
        newest[i] = d.input + w.at(image, y + kSize - 1 - i, x + kSize - kStride);
      for (int64_t channel = 0; channel < w.channels; channel += kWidth) {
        const int64_t c = lesser(channel, w.channels - kWidth);
        const float* filter = d.filter + c;
        // Going across pixels defeats the processor's prefetcher, so fetch the next ones in order.
        const int64_t ahead = (w.channels + channel) * kPixels;
        HEADRACE_UNROLL
        for (int i = 0; i < kPixels * kWidth; i += 16) {
          __builtin_prefetch(d.out + outputs[0] + ahead + i, 1);
          HEADRACE_UNROLL
          for (int j = 0; j < kStride * kStride; ++j) {
            __builtin_prefetch(newest[j / kStride] + (ahead + i) * kStride + j % kStride * 16);
          }
        }
        Floats sums[kPixels][1] = {};
#pragma GCC unroll 1
        for (int ky = 0; ky < kSize; ++ky) {
          Floats weights[kSize];
          HEADRACE_UNROLL
          for (int kx = 0; kx < kSize; ++kx, filter += w.channels) weights[kx] = get(filter);
#pragma GCC unroll 32
          for (int i = 0; i < kSpan; ++i) {
            const Floats value = get(pixels[ky][i] + c);
            HEADRACE_UNROLL
            for (int kx = 0; kx < kSize; ++kx) {
              const int p = (i - kx) / kStride;
              if (i < kx || (i - kx) % kStride || p >= kPixels) continue;
              sums[p][0] = madd(value, weights[kx], sums[p][0]);
            }
          }
        }
        epilogue.finish(sums, d.out, outputs, c);
      }
    }
  }
}

void convolve(const Depthwise& d) {
  const Window& w = d.w;
  auto rows = any_rows;
  if (w.size_y == w.size_x && w.stride_y == w.stride_x && w.stride_x <= 2 && w.dilation_y == 1 &&
      w.dilation_x == 1 && w.out_width >= kPixels && w.channels >= kWidth) {
    if (w.size_x == 3) rows = w.stride_x == 1 ? square_rows<3, 1> : square_rows<3, 2>;
    if (w.size_x == 5) rows = w.stride_x == 1 ? square_rows<5, 1> : square_rows<5, 2>;
  }
  parallel_ranges(w.out_rows(), w.work(), [&](int64_t begin, int64_t end) { rows(d, begin, end); });
}

// Adds to V vectors of `sums` the products of `count` pixels of x and y, which lie steps apart.
template <int V>
HEADRACE_INLINE void add_products(const float* x, int64_t x_step, const float* y, int64_t y_step,
                                  int64_t count, float* sums, int64_t n) {
  Floats own[V] = {};
  for (int64_t i = 0; i < count; ++i, x += x_step, y += y_step) {
    HEADRACE_UNROLL
    for (int v = 0; v < V; ++v)
      own[v] = madd(get(x + v * kWidth, n), get(y + v * kWidth, n), own[v]);
  }
  HEADRACE_UNROLL
  for (int v = 0; v < V; ++v) put(sums + v * kWidth, get(sums + v * kWidth, n) + own[v], n);
}

// Adds what one row of the upstream gradient gives to the filter's.
void add_row_to_filter(const Window w, int64_t row, const float* input, const float* upstream,
                       float* sums) {
  const int64_t image = row / w.out_height, top = row % w.out_height * w.stride_y - w.top;
  const int64_t channels = w.channels, step = w.stride_x * channels;
  for (int64_t kx = 0; kx < w.size_x; ++kx) {
    const int64_t left = kx * w.dilation_x - w.left;
    const int64_t first = ceil_div(greater(0, -left), w.stride_x);
    const int64_t count = lesser(w.out_width, ceil_div(w.width - left, w.stride_x)) - first;
    for (int64_t ky = 0; ky < w.size_y && count > 0; ++ky) {
      const int64_t at_y = top + ky * w.dilation_y, at_x = left + first * w.stride_x;
      if (!w.has(at_y, at_x)) continue;
      const float *x = input + w.at(image, at_y, at_x), *y = upstream + first * channels;
      float* to = sums + (ky * w.size_x + kx) * channels;
      int64_t c = 0;
      for (; c + 4 * kWidth <= channels; c += 4 * kWidth) {
        add_products<4>(x + c, step, y + c, channels, count, to + c, kWidth);
      }
      for (; c < channels; c += kWidth) {
        add_products<1>(x + c, step, y + c, channels, count, to + c, channels - c);
      }
    }
  }
}

}  // namespace

// Reads the input, the filter and the epilogue's operands. The epilogue follows the Window.
HEADRACE_KERNEL(depthwise) {
  void* const* rest = buffers + 2;
  const Epilogue epilogue(params + Window::kParams, rest);
  convolve({Window::read(params), static_cast<const float*>(buffers[0]),
            static_cast<const float*>(buffers[1]), static_cast<float*>(*rest), epilogue});
  return 0;
}

// Reads the filter and the upstream gradient.
HEADRACE_KERNEL(depthwise_input_gradient) {
  const float* filter = static_cast<const float*>(buffers[0]);
  const float* upstream = static_cast<const float*>(buffers[1]);
  float* out = static_cast<float*>(buffers[2]);
  if (const Window w = Window::read(params); w.stride_y == 1 && w.stride_x == 1) {
    // This is a convolution with the filter reversed.
    const int64_t pixel = w.channels * sizeof(float), last = w.taps() - 1;
    float* reversed = static_cast<float*>(scratch(2, w.taps() * pixel));
    for (int64_t t = 0; t <= last; ++t) {
      __builtin_memcpy(reversed + t * w.channels, filter + (last - t) * w.channels, pixel);
    }
    Window back = w;
    back.height = w.out_height, back.width = w.out_width;
    back.out_height = w.height, back.out_width = w.width;
    back.top = (w.size_y - 1) * w.dilation_y - w.top;
    back.left = (w.size_x - 1) * w.dilation_x - w.left;
    convolve({back, upstream, reversed, out, {}});
    return 0;
  }
  scatter_pixels<9>(Window::read(params), out,
                    [=](int64_t output, int64_t corner, const Tap* taps, int64_t count, int64_t c,
                        int64_t n) HEADRACE_LAMBDA {
                      const Floats gradient = get(upstream + output + c, n);
                      for (int64_t t = 0; t < count; ++t) {
                        float* to = out + corner + taps[t].input + c;
                        put(to, madd(gradient, get(filter + taps[t].filter + c, n), get(to, n)), n);
                      }
                    });
  return 0;
}

// Reads the input and the upstream gradient.
HEADRACE_KERNEL(depthwise_filter_gradient) {
  const Window w = Window::read(params);
  const float* input = static_cast<const float*>(buffers[0]);
  const float* upstream = static_cast<const float*>(buffers[1]);
  float* out = static_cast<float*>(buffers[2]);
  const int64_t size = w.taps() * w.channels, stride = round_up(size, 16) + 16, rows = w.out_rows();
  // The number of partial sums is set by the shapes, so that threads do not change the result.
  const int64_t parts = greater(1, lesser(lesser(rows, 32), w.work() / greater(65536, 32 * size)));
  float* partial = static_cast<float*>(scratch(2, parts * stride * sizeof(float)));
  parallel_for(parts, [&](int64_t part) {
    float* sums = partial + part * stride;
    __builtin_memset(sums, 0, stride * sizeof(float));
    for (int64_t row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
      add_row_to_filter(w, row, input, upstream + row * w.out_width * w.channels, sums);
    }
  });
  for_vectors(size, [&](int64_t i, int64_t n) {
    Floats sum = {};
    for (int64_t part = 0; part < parts; ++part) sum += get(partial + part * stride + i);
    put(out + i, sum, n);
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA::contraction
