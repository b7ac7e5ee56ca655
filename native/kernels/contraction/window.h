// A window that slides over NHWC images, as convolutions and pooling have.
#pragma once

#include "floats.h"
#include "pool.h"

namespace headrace::HEADRACE_ISA::contraction {

// The first params of every such kernel. `top` and `left` are the padding before the image.
struct Window {
  static constexpr int kParams = 14;

  int64_t images, height, width, channels, out_height, out_width;
  int64_t size_y, size_x, stride_y, stride_x, dilation_y, dilation_x, top, left;

  static Window read(const int64_t* params) {
    Window window;
    __builtin_memcpy(&window, params, sizeof window);
    return window;
  }

  int64_t taps() const { return size_y * size_x; }
  int64_t out_rows() const { return images * out_height; }
  int64_t image_size() const { return height * width * channels; }
  int64_t work() const { return out_rows() * out_width * round_up(channels, kWidth) * taps(); }

  bool has(int64_t y, int64_t x) const { return y >= 0 && y < height && x >= 0 && x < width; }
  int64_t at(int64_t image, int64_t y, int64_t x) const {
    return ((image * height + y) * width + x) * channels;
  }
};
static_assert(sizeof(Window) == Window::kParams * sizeof(int64_t));

// Calls f(begin, end) on shares of [0, count), in parallel if `work` elements make that pay.
template <class F>
void parallel_ranges(int64_t count, int64_t work, F&& f) {
  const int64_t threads = thread_count();
  int64_t tasks = threads == 1 ? 1 : work / 32768;
  if (tasks > threads) tasks = threads * lesser(8, 1 + work / threads / (1 << 19));
  tasks = lesser(count, greater(1, tasks));
  parallel_for(tasks, [&](int64_t i) { f(count * i / tasks, count * (i + 1) / tasks); });
}

// A place in the window that lies inside the image.
struct Tap {
  int64_t input;   // From the window's corner.
  int64_t filter;  // In a [y, x, channel] filter.
};

// For each output pixel in some rows (counted across images), calls f(output, corner, taps, count)
// with the offsets of the pixel and of its window. Uses scratch slot 0.
template <int kUsual, class F>
HEADRACE_INLINE void for_pixels(const Window w, int64_t begin, int64_t end, F&& f) {
  Tap* taps = static_cast<Tap*>(scratch(0, w.taps() * sizeof(Tap)));
  const int64_t reach = (w.size_x - 1) * w.dilation_x;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t image = row / w.out_height, y = row % w.out_height * w.stride_y - w.top;
    int64_t count = 0, output = row * w.out_width * w.channels;
    bool was_inside = false;
    for (int64_t i = 0, x = -w.left; i < w.out_width; ++i, x += w.stride_x, output += w.channels) {
      const bool inside = x >= 0 && x + reach < w.width;
      if (!(inside && was_inside)) {
        count = 0;
        for (int64_t ky = 0; ky < w.size_y; ++ky) {
          for (int64_t kx = 0; kx < w.size_x; ++kx) {
            const int64_t dy = ky * w.dilation_y, dx = kx * w.dilation_x;
            if (!w.has(y + dy, x + dx)) continue;
            taps[count++] = {w.at(0, dy, dx), (ky * w.size_x + kx) * w.channels};
          }
        }
      }
      was_inside = inside;
      const int64_t corner = w.at(image, y, x);
      if (count == kUsual) {  // Loops over these taps unroll, and their offsets stay in registers.
        Tap usual[kUsual];
        __builtin_memcpy(usual, taps, sizeof usual);
        f(output, corner, usual, kUsual);
      } else {
        f(output, corner, taps, count);
      }
    }
  }
}

// For gradients, which add into overlapping windows: zeroes `gradient`, and calls
// f(output, corner, taps, count, channel, lanes) so that no two threads touch one element.
template <int kUsual, class F>
void scatter_pixels(const Window& w, float* gradient, const F& each) {
  const bool overlaps = (w.size_y - 1) * w.dilation_y >= w.stride_y;
  // Without overlap, each output row owns a band of the input. Otherwise the unit is an image.
  const int64_t unit = overlaps ? w.out_height : 1;
  auto band_start = [&](int64_t row) {
    const int64_t i = row % w.out_height;
    const int64_t y = i == 0 ? 0 : lesser(w.height, greater(0, i * w.stride_y - w.top));
    return w.at(row / w.out_height, y, 0);
  };
  parallel_ranges(w.out_rows() / unit, 2 * w.work(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * unit; row < end * unit; row += unit) {
      const int64_t start = band_start(row);
      __builtin_memset(gradient + start, 0, (band_start(row + unit) - start) * sizeof(float));
      const F f = each;
      const int64_t channels = w.channels;
      for_pixels<kUsual>(
          w, row, row + unit,
          [&](int64_t output, int64_t corner, const Tap* taps, int64_t count) HEADRACE_LAMBDA {
            for_vectors(channels, [&](int64_t c, int64_t n)
                                      HEADRACE_LAMBDA { f(output, corner, taps, count, c, n); });
          });
    }
  });
}

// A pixel of zeros, to read in place of padding. Uses scratch slot 1.
inline const float* zero_pixel(int64_t channels) {
  void* zeros = scratch(1, channels * sizeof(float));
  return static_cast<const float*>(__builtin_memset(zeros, 0, channels * sizeof(float)));
}

}  // namespace headrace::HEADRACE_ISA::contraction
