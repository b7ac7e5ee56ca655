// Max and average pooling with their gradients, and the padding of images. Params: a Window.
#include "kernel.h"
#include "window.h"

namespace headrace::HEADRACE_ISA::contraction {
namespace {

// Writes f(window's first channel, taps, count, lanes) for each vector of each output pixel.
template <class F>
void pool(const int64_t* params, void* const* buffers, F&& f) {
  const Window w = Window::read(params);
  const float* input = static_cast<const float*>(buffers[0]);
  float* out = static_cast<float*>(buffers[1]);
  parallel_ranges(w.out_rows(), w.work(), [&](int64_t begin, int64_t end) {
    for_pixels<4>(w, begin, end,
                  [=](int64_t output, int64_t corner, const Tap* taps, int64_t count)
                      HEADRACE_LAMBDA {
                        for_vectors(w.channels, [&](int64_t c, int64_t n) HEADRACE_LAMBDA {
                          put(out + output + c, f(input + corner + c, taps, count, n), n);
                        });
                      });
  });
}

}  // namespace

// Every window holds at least one pixel of the image, here and below.
HEADRACE_KERNEL(max_pool) {
  pool(params, buffers,
       [](const float* x, const Tap* taps, int64_t count, int64_t n) HEADRACE_LAMBDA {
         Floats best = get(x + taps[0].input, n);
         Ints nan = best != best;
         for (int64_t t = 1; t < count; ++t) {
           const Floats value = get(x + taps[t].input, n);
           best = value > best ? value : best;
           nan |= value != value;
         }
         return reinterpret_cast<Floats>(reinterpret_cast<Ints>(best) | nan);  // All ones is a NaN.
       });
  return 0;
}

HEADRACE_KERNEL(average_pool) {
  pool(params, buffers,
       [](const float* x, const Tap* taps, int64_t count, int64_t n) HEADRACE_LAMBDA {
         // Runs are summed apart, so that a window as large as the image stays accurate.
         Floats sum = {};
         for (int64_t t = 0; t < count;) {
           Floats run = {};
           for (const int64_t end = lesser(count, t + 64); t < end; ++t)
             run += get(x + taps[t].input, n);
           sum += run;
         }
         return sum / static_cast<float>(count);
       });
  return 0;
}

// Reads the input and the upstream gradient, which goes to the first maximum of each window.
HEADRACE_KERNEL(max_pool_gradient) {
  const float* input = static_cast<const float*>(buffers[0]);
  const float* upstream = static_cast<const float*>(buffers[1]);
  float* out = static_cast<float*>(buffers[2]);
  scatter_pixels<4>(Window::read(params), out,
                    [=](int64_t output, int64_t corner, const Tap* taps, int64_t count, int64_t c,
                        int64_t n) HEADRACE_LAMBDA {
                      const float* x = input + corner + c;
                      Floats best = get(x + taps[0].input, n);
                      Ints chosen = {}, index = {};
                      for (int64_t t = 1; t < count; ++t) {
                        const Floats value = get(x + taps[t].input, n);
                        const Ints better = value > best;
                        index += 1;
                        chosen = better ? index : chosen;
                        best = better ? value : best;
                      }
                      const Floats gradient = get(upstream + output + c, n);
                      for (int64_t t = 0; t < count; ++t, chosen -= 1) {
                        float* to = out + corner + c + taps[t].input;
                        put(to, get(to, n) + (chosen == 0 ? gradient : Floats{}), n);
                      }
                    });
  return 0;
}

// Reads the upstream gradient.
HEADRACE_KERNEL(average_pool_gradient) {
  const float* upstream = static_cast<const float*>(buffers[0]);
  float* out = static_cast<float*>(buffers[1]);
  scatter_pixels<4>(
      Window::read(params), out,
      [=](int64_t output, int64_t corner, const Tap* taps, int64_t count, int64_t c, int64_t n)
          HEADRACE_LAMBDA {
            const Floats share = get(upstream + output + c, n) / static_cast<float>(count);
            for (int64_t t = 0; t < count; ++t) {
              float* to = out + corner + c + taps[t].input;
              put(to, get(to, n) + share, n);
            }
          });
  return 0;
}

// Places each image at (top, left), which may be negative, in zeros of the output's size.
HEADRACE_KERNEL(pad_images) {
  const Window w = Window::read(params);
  const float* input = static_cast<const float*>(buffers[0]);
  float* out = static_cast<float*>(buffers[1]);
  const int64_t pixel = w.channels * sizeof(float), row_size = w.out_width * w.channels;
  const int64_t first = lesser(w.out_width, greater(0, w.left));
  const int64_t last = greater(first, lesser(w.out_width, w.left + w.width));
  parallel_ranges(w.out_rows(), w.out_rows() * row_size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t y = row % w.out_height - w.top;
      float* to = out + row * row_size;
      if (y < 0 || y >= w.height || first == last) {
        __builtin_memset(to, 0, w.out_width * pixel);
        continue;
      }
      const float* from = input + w.at(row / w.out_height, y, first - w.left);
      __builtin_memset(to, 0, first * pixel);
      __builtin_memcpy(to + first * w.channels, from, (last - first) * pixel);
      __builtin_memset(to + last * w.channels, 0, (w.out_width - last) * pixel);
    }
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA::contraction
