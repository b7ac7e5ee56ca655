// 3x3 convolution of stride 1, and its filter gradient, with up to four times fewer
// multiplications.
//
// The output is cut into M x M tiles. Transformed, each of a tile's (M + 2)^2 points is a matrix
// product over the channels. Params: a Window, the number of filters, and M. There are at least
// a vector of channels and of filters.
#include "winograd.h"

#include "kernel.h"
#include "product.h"
#include "window.h"

namespace headrace::HEADRACE_ISA::contraction {
namespace {

// The transforms follow more streams than a processor tracks, so they prefetch the next tile's
// pixels, and this many floats ahead in each point.
constexpr int kAhead = 32;

// Transformed tiles, as [point][tile][channel].
struct Points {
  float* data;
  int64_t tile_stride, point_stride;

  Points(int slot, int points, int64_t tiles, int64_t channels)
      : tile_stride(round_up(channels, kWidth)),
        point_stride(round_up(tiles * tile_stride, 32) + 16) {  // Odd in lines, to use all sets.
    data = static_cast<float*>(scratch(slot, points * point_stride * sizeof(float)));
  }
};

struct Corner {
  int64_t image, y, x;
};

template <int M>
int64_t count_tiles(const Window& w) {
  return w.images * ceil_div(w.out_height, M) * ceil_div(w.out_width, M);
}

template <int M>
Corner corner_of(const Window& w, int64_t tile) {
  const int64_t across = ceil_div(w.out_width, M), down = ceil_div(w.out_height, M);
  return {tile / across / down, tile / across % down * M, tile % across * M};
}

int64_t filter_stride(int64_t channels, int64_t filters) {
  return round_up(filters, kPanel) * channels + 16;
}

// Transforms the kIn x kIn pixels at each of `count` tiles, from tile `first` on.
template <int M, int kIn, void (*kTransform)(const Floats*, Floats*)>
void transform_tiles(const Window& w, const float* images, int64_t first, int64_t count,
                     Points to) {
  constexpr int N = M + 2;
  parallel_ranges(count, count * N * N * w.channels * 4, [=](int64_t begin, int64_t end) {
    const float* zeros = zero_pixel(w.channels);
    for (int64_t i = begin; i < end; ++i) {
      const Corner corner = corner_of<M>(w, first + i);
      const int64_t top = corner.y - w.top, left = corner.x - w.left;
      const float* pixels[kIn][kIn];
      for (int y = 0; y < kIn; ++y) {
        const float* row = images + w.at(corner.image, top + y, left);
        for (int x = 0; x < kIn; ++x) {
          pixels[y][x] = w.has(top + y, left + x) ? row + x * w.channels : zeros;
        }
      }
      for (int64_t next = 0; next < w.channels; next += kWidth) {
        const int64_t c = lesser(next, w.channels - kWidth), stride = to.point_stride;
        float* point = to.data + i * to.tile_stride + c;
        transform_square<kIn, N, kTransform>(
            [&](int y, int x) HEADRACE_LAMBDA {
              if (x >= kIn - M) __builtin_prefetch(pixels[y][x] + c + M * w.channels);
              return get(pixels[y][x] + c);
            },
            [&](int, const Floats* row) HEADRACE_LAMBDA {
              HEADRACE_UNROLL
              for (int x = 0; x < N; ++x, point += stride) put(point, row[x]);
            });
      }
    }
  });
}

template <int M>
void finish_tiles(const Window& w, int64_t filters, Points from, int64_t first, int64_t count,
                  float* out, const Epilogue epilogue) {
  constexpr int N = M + 2;
  parallel_ranges(count, count * N * N * filters * 4, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Corner corner = corner_of<M>(w, first + i);
      const int64_t height = w.out_height - corner.y, width = w.out_width - corner.x;
      const int64_t start = (corner.image * w.out_height + corner.y) * w.out_width + corner.x;
      int64_t at[M][M];
      for (int y = 0; y < M; ++y) {
        for (int x = 0; x < M; ++x) {
          at[y][x] = (start + y * w.out_width + lesser(x, width - 1)) * filters;
        }
      }
      for (int64_t next = 0; next < filters; next += kWidth) {
        const int64_t c = lesser(next, filters - kWidth), stride = from.point_stride;
        const float* point = from.data + i * from.tile_stride + c;
        transform_output<M>(
            [&](int y, int x) HEADRACE_LAMBDA {
              const float* value = point + (y * N + x) * stride;
              __builtin_prefetch(value + kAhead);
              return get(value);
            },
            [&](int y, const Floats* row) HEADRACE_LAMBDA {
              if (y >= height) return;
              // Pixels past the right edge repeat the last one, in value and in place.
              Floats values[M][1] = {{row[0]}};
              HEADRACE_UNROLL
              for (int x = 1; x < M; ++x) values[x][0] = x < width ? row[x] : values[x - 1][0];
              HEADRACE_UNROLL
              for (int x = 0; x < M; ++x) __builtin_prefetch(out + at[y][x] + c + M * filters, 1);
              epilogue.finish(values, out, at[y], c);
            });
      }
    }
  });
}

template <int M>
void convolve(const Window& w, int64_t filters, const float* input, const float* weights,
              float* out, const Epilogue& epilogue) {
  constexpr int kPoints = (M + 2) * (M + 2);
  auto run = [&](int64_t first, int64_t count) {
    const Points in(2, kPoints, count, w.channels), sums(3, kPoints, count, filters);
    transform_tiles<M, M + 2, Winograd<M>::input>(w, input, first, count, in);
    const Axis axes[] = {
        {kPoints, in.point_stride, filter_stride(w.channels, filters), sums.point_stride},
        {count, in.tile_stride, 0, sums.tile_stride},
        {w.channels, 1, 0, 0}};
    multiply({{axes, 1},
              {axes + 1, 1},
              {axes + 2, 1},
              sums.tile_stride,
              1,
              in.data,
              weights,
              sums.data,
              true},
             false);
    finish_tiles<M>(w, filters, sums, first, count, out, epilogue);
  };
  // A block of tiles should stay in the cache, yet be tall enough to repay reading all weights.
  const int64_t tiles = count_tiles<M>(w), threads = thread_count();
  const int64_t least = w.channels * filters > 128 * 128 ? 96 : 24;
  const int64_t block = greater(least, 64 * 1024 / (kPoints * (w.channels + filters)));
  const int64_t strips = ceil_div(tiles, kTileRows);
  int64_t blocks = greater(1, tiles / block);
  if (blocks >= threads) blocks -= blocks % threads;
  auto run_block = [&](int64_t i) {
    const int64_t first = strips * i / blocks * kTileRows;
    run(first, lesser(tiles, strips * (i + 1) / blocks * kTileRows) - first);
  };
  if (blocks >= threads) return parallel_for(blocks, run_block);
  for (int64_t i = 0; i < blocks; ++i) run_block(i);  // Each step is parallel within.
}

// Leaves each point's [channel, filter] matrix packed.
template <int M>
void transform_filter(const float* filter, int64_t channels, int64_t filters, bool backward,
                      float* out) {
  constexpr int N = M + 2, kRun = 16;
  const int64_t tap = channels * filters, stride = filter_stride(channels, filters);
  parallel_ranges(ceil_div(filters, kPanel), tap * N * N * 2, [=](int64_t begin, int64_t end) {
    for (int64_t j = begin * kPanel; j < end * kPanel; j += kPanel) {
      const int64_t columns = lesser(kPanel, filters - j);
      for (int64_t first = 0; first < channels; first += kRun) {
        const int64_t run = lesser(kRun, channels - first);
        int64_t steps[9 * kRun];
        alignas(64) float taps[9 * kRun * kPanel];
        for (int64_t t = 0; t < 9; ++t) {
          for (int64_t k = 0; k < run; ++k) {
            steps[t * run + k] =
                backward ? (8 - t) * tap + first + k : t * tap + (first + k) * filters;
          }
        }
        const int64_t column_stride = backward ? channels : 1;
        pack_columns(filter + j * column_stride, steps, 9 * run, column_stride, columns, taps, 0);
        for (int64_t k = 0; k < run; ++k) {
          for (int64_t v = 0; v < columns; v += kWidth) {
            float* point = out + j * channels + (first + k) * kPanel + v;
            transform_square<3, N, Winograd<M>::filter>(
                [&](int y, int x)
                    HEADRACE_LAMBDA { return get(taps + ((y * 3 + x) * run + k) * kPanel + v); },
                [&](int, const Floats* row) HEADRACE_LAMBDA {
                  HEADRACE_UNROLL
                  for (int x = 0; x < N; ++x, point += stride) {
                    __builtin_prefetch(point + kAhead, 1);
                    put(point, row[x]);
                  }
                });
          }
        }
      }
    }
  });
}

template <int M>
void filter_gradient(const Window& w, int64_t filters, const float* input, const float* upstream,
                     float* out, float* sums) {
  constexpr int N = M + 2, kBlock = 128;
  Window outputs = w;
  outputs.height = w.out_height, outputs.width = w.out_width, outputs.channels = filters;
  outputs.top = outputs.left = 0;
  const int64_t tiles = count_tiles<M>(w), stride = filter_stride(w.channels, filters);
  for (int64_t first = 0; first < tiles; first += kBlock) {
    const int64_t count = lesser(kBlock, tiles - first);
    const Points left(2, N * N, count, w.channels), right(3, N * N, count, filters);
    transform_tiles<M, N, Winograd<M>::input>(w, input, first, count, left);
    transform_tiles<M, M, Winograd<M>::output_gradient>(outputs, upstream, first, count, right);
    const Axis axes[] = {{N * N, left.point_stride, right.point_stride, stride},
                         {w.channels, 1, 0, filters},
                         {count, left.tile_stride, right.tile_stride, 0}};
    multiply({{axes, 1},
              {axes + 1, 1},
              {axes + 2, 1},
              filters,
              1,
              left.data,
              right.data,
              sums,
              false,
              first > 0},
             false);
  }
  const int64_t tap = w.channels * filters;
  parallel_ranges(ceil_div(tap, kWidth), tap * N * N * 2, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin * kWidth; i < end * kWidth; i += kWidth) {
      transform_square<N, 3, Winograd<M>::filter_gradient>(
          [&](int y, int x) HEADRACE_LAMBDA { return get(sums + (y * N + x) * stride + i); },
          [&](int y, const Floats* row) HEADRACE_LAMBDA {
            HEADRACE_UNROLL
            for (int x = 0; x < 3; ++x) put(out + (y * 3 + x) * tap + i, row[x], tap - i);
          });
    }
  });
}

float* floats(void* buffer) { return static_cast<float*>(buffer); }

}  // namespace

// Reads the filter. Params: channels, filters, M, and whether to reverse the filter's taps and swap
// its other axes, as the input's gradient needs.
HEADRACE_KERNEL(winograd_filter) {
  const auto run = params[2] == 2 ? transform_filter<2> : transform_filter<4>;
  run(floats(buffers[0]), params[0], params[1], params[3], floats(buffers[1]));
  return 0;
}

// Reads the input, the transformed filter and the epilogue's operands. The epilogue follows M.
HEADRACE_KERNEL(winograd) {
  const int64_t* own = params + Window::kParams;
  void* const* rest = buffers + 2;
  const Epilogue epilogue(own + 2, rest);
  const auto run = own[1] == 2 ? convolve<2> : convolve<4>;
  run(Window::read(params), own[0], floats(buffers[0]), floats(buffers[1]), floats(*rest),
      epilogue);
  return 0;
}

// Reads the input and the upstream gradient. Writes the result, and room for a transformed filter.
HEADRACE_KERNEL(winograd_filter_gradient) {
  const int64_t* own = params + Window::kParams;
  const auto run = own[1] == 2 ? filter_gradient<2> : filter_gradient<4>;
  run(Window::read(params), own[0], floats(buffers[0]), floats(buffers[1]), floats(buffers[2]),
      floats(buffers[3]));
  return 0;
}

}  // namespace headrace::HEADRACE_ISA::contraction
