// Adjusting the colours of images, and the last step of decoding a JPEG file.
#include "../kernel.h"
#include "../pool.h"
#include "simd.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Floats = Vec<float>;
constexpr int64_t kPixelsPerTask = 1 << 13;

HEADRACE_INLINE Floats unit(Floats x) { return min(max(x, Floats{}), splat(1.0f)); }
HEADRACE_INLINE Floats magnitude(Floats x) { return max(x, -x); }

// Calls `change(rgb, lowest, highest)` on vectors of pixels, which it changes in place.
template <class F>
void change_pixels(int64_t pixels, const void* input, void* output, F change) {
  parallel_for(ceil_div(pixels, kPixelsPerTask), [&](int64_t task) {
    constexpr int64_t kBlock = 128;
    float planes[3][kBlock] = {};
    const int64_t end = min(pixels, (task + 1) * kPixelsPerTask);
    for (int64_t first = task * kPixelsPerTask; first < end; first += kBlock) {
      const float* in = static_cast<const float*>(input) + 3 * first;
      float* out = static_cast<float*>(output) + 3 * first;
      const int64_t count = min(kBlock, end - first);
      for (int64_t i = 0; i < count; ++i, in += 3) {
        planes[0][i] = in[0], planes[1][i] = in[1], planes[2][i] = in[2];
      }
      for (int64_t i = 0; i < count; i += kLanes<float>) {
        Floats rgb[3] = {load(planes[0] + i), load(planes[1] + i), load(planes[2] + i)};
        change(rgb, min_or_nan(min_or_nan(rgb[0], rgb[1]), rgb[2]),
               max_or_nan(max_or_nan(rgb[0], rgb[1]), rgb[2]));
        for (int c = 0; c < 3; ++c) store(planes[c] + i, rgb[c]);
      }
      for (int64_t i = 0; i < count; ++i, out += 3) {
        out[0] = planes[0][i], out[1] = planes[1][i], out[2] = planes[2][i];
      }
    }
  });
}

using Ints = Vec<int32_t>;

// Red, green and blue in the low three bytes, by JFIF's matrix with 16 bits after the point.
HEADRACE_INLINE Ints packed_rgb(Ints luma, Ints blue, Ints red) {
  const auto level = [luma](Ints x) {
    return min(max(luma + ((x + 32768) >> 16), Ints{}), splat<int32_t>(255));
  };
  blue -= 128, red -= 128;
  return level(91881 * red) | level(-22554 * blue - 46802 * red) << 8 | level(116130 * blue) << 16;
}

// For each chroma sample of a row, a word of luma, blue, red and the next pixel's luma. The first
// and the last word are repeated around them. Words are little-endian.
void read_samples(const uint8_t* row, int64_t width, int64_t across, int32_t* words) {
  const int64_t last = (width - 1) / across;
  for (int64_t x = 0; x < last; ++x) __builtin_memcpy(words + x, row + 3 * across * x, 4);
  __builtin_memcpy(words + last, row + 3 * across * last, across * last + 1 < width ? 4 : 3);
  words[-1] = words[0], words[last + 1] = words[last];
}

}  // namespace

// Reads: RGB pixels, the fraction of the circle to turn by. Parameters: the number of pixels.
HEADRACE_KERNEL(adjust_hue) {
  const float delta = *static_cast<const float*>(buffers[1]);
  const float turn = 6 * (delta - __builtin_floorf(delta));
  change_pixels(params[0], buffers[0], buffers[2], [turn](Floats* rgb, Floats low, Floats high) {
    const Floats spread = high - low, red = rgb[0], green = rgb[1], blue = rgb[2];
    const Floats rest = green == high ? blue - red + 2 * spread : red - green + 4 * spread;
    Floats hue = (spread > 0 ? (red == high ? green - blue : rest) / spread : Floats{}) + turn;
    hue = hue < 0 ? hue + 6 : hue >= 6 ? hue - 6 : hue;
    rgb[0] = low + spread * unit(magnitude(hue - 3) - 1);
    rgb[1] = low + spread * unit(2 - magnitude(hue - 2));
    rgb[2] = low + spread * unit(2 - magnitude(hue - 4));
  });
  return 0;
}

// Reads: RGB pixels, the factor. Parameters: the number of pixels.
HEADRACE_KERNEL(adjust_saturation) {
  const float factor = *static_cast<const float*>(buffers[1]);
  change_pixels(params[0], buffers[0], buffers[2], [factor](Floats* rgb, Floats low, Floats high) {
    const Floats spread = high - low, wanted = unit(spread / high * factor) * high;
    const Floats stretch = ((spread > 0) & (high > 0)) ? wanted / spread : Floats{};
    for (int c = 0; c < 3; ++c) rgb[c] = high - (high - rgb[c]) * stretch;
  });
  return 0;
}

// From YCbCr pixels whose chroma is repeated to RGB ones whose chroma is interpolated.
// Parameters: height, width, how often chroma repeats across and down (1 or 2, not both 1).
HEADRACE_KERNEL(smooth_chroma) {
  const int64_t height = params[0], width = params[1], across = params[2], down = params[3];
  const int64_t per_task = ceil_div(8 * kPixelsPerTask, width), count = ceil_div(width, across);
  const int64_t room = count + 2 + kLanes<int32_t>;
  parallel_for(ceil_div(height, per_task), [&](int64_t task) {
    int32_t* near = static_cast<int32_t*>(scratch(0, 4 * room * sizeof(int32_t))) + 1;
    int32_t *far = near + room, *evens = far + room, *odds = evens + room;
    const uint8_t* in = static_cast<const uint8_t*>(buffers[0]);
    for (int64_t y = task * per_task; y < min(height, (task + 1) * per_task); ++y) {
      const int64_t other = down == 1 ? y : min(max<int64_t>(y % 2 ? y + 1 : y - 1, 0), height - 1);
      read_samples(in + 3 * y * width, width, across, near);
      read_samples(in + 3 * other * width, width, across, far);
      // Along each axis, three parts of a sample and one of its neighbour, rounded as in libjpeg.
      const int32_t even = across == 1 ? 4 + y % 2 * 4 : down == 1 ? 4 : 8, odd = down == 1 ? 8 : 7;
      const int64_t reach = across - 1;
      for (int64_t x = 0; x < count; x += kLanes<int32_t>) {
        const auto column = [=](int64_t at, int shift) {
          return 3 * (load(near + at) >> shift & 255) + (load(far + at) >> shift & 255);
        };
        const auto pixels = [=](Ints luma, int64_t side, int32_t half) {
          return packed_rgb(luma & 255, (3 * column(x, 8) + column(side, 8) + half) >> 4,
                            (3 * column(x, 16) + column(side, 16) + half) >> 4);
        };
        store(evens + x, pixels(load(near + x), x - reach, even));
        store(odds + x, pixels(load(near + x) >> 24, x + reach, odd));
      }
      // Each pixel's spare byte is overwritten by the next pixel.
      uint8_t* out = static_cast<uint8_t*>(buffers[1]) + 3 * y * width;
      const int64_t last = (width - 1) / across;
      for (int64_t x = 0; x < last; ++x, out += 3 * (reach + 1)) {
        __builtin_memcpy(out, evens + x, 4);
        if (reach) __builtin_memcpy(out + 3, odds + x, 4);
      }
      __builtin_memcpy(out, evens + last, 3);
      if (across * last + 1 < width) __builtin_memcpy(out + 3, odds + last, 3);
    }
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA
