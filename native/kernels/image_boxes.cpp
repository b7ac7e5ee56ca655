// Non-maximum suppression.
#include "../kernel.h"
#include "../pool.h"
#include "simd.h"

namespace headrace::HEADRACE_ISA {
namespace {

// An integer that is greater for a higher score, and among equal scores for an earlier box.
uint64_t rank_of(float score, int64_t index) {
  const uint32_t bits = score == 0 ? 0 : bit_cast<uint32_t>(score);
  const uint32_t ordered = bits >> 31 ? ~bits : bits | 1u << 31;
  return uint64_t{ordered} << 32 | static_cast<uint32_t>(~index);
}

// The standard library's heap would be shared between instruction sets.
void sift_down(uint64_t* heap, int64_t size, int64_t at) {
  const uint64_t moving = heap[at];
  for (int64_t child; (child = 2 * at + 1) < size; at = child) {
    child += child + 1 < size && heap[child + 1] > heap[child];
    if (heap[child] < moving) break;
    heap[at] = heap[child];
  }
  heap[at] = moving;
}

}  // namespace

// Reads: boxes [count, 4], scores, and as scalars the most boxes to keep, the overlap above which a
// box is dropped, and the score that it must exceed. Writes: the indices of the kept boxes, padded
// with zeros, and their number. Parameters: count.
HEADRACE_KERNEL(suppress_boxes) {
  const int64_t count = params[0];
  const float *boxes = static_cast<float*>(buffers[0]), *scores = static_cast<float*>(buffers[1]);
  const int64_t limit = min<int64_t>(count, *static_cast<int32_t*>(buffers[2]));
  const float threshold = *static_cast<float*>(buffers[3]);
  const float floor = *static_cast<float*>(buffers[4]);
  if (limit < 0 || !(threshold >= 0 && threshold <= 1)) return 1;

  uint64_t* heap = static_cast<uint64_t*>(scratch(0, (count + 1) * sizeof(uint64_t)));
  int64_t waiting = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (scores[i] > floor) heap[waiting++] = rank_of(scores[i], i);
  }
  for (int64_t i = waiting / 2; i-- > 0;) sift_down(heap, waiting, i);

  // The kept boxes, a row for each side. The unused ones are empty, and overlap nothing.
  const int64_t stride = round_up(min(limit, waiting) + 1, kLanes<float>);
  float* tops = static_cast<float*>(scratch(1, 5 * stride * sizeof(float)));
  float *lefts = tops + stride, *bottoms = lefts + stride, *rights = bottoms + stride;
  float* areas = rights + stride;
  __builtin_memset(tops, 0, 5 * stride * sizeof(float));

  int32_t* chosen = static_cast<int32_t*>(buffers[5]);
  int64_t kept = 0;
  while (waiting && kept < limit) {
    const uint32_t index = ~static_cast<uint32_t>(heap[0]);
    heap[0] = heap[--waiting];
    sift_down(heap, waiting, 0);
    const float* box = boxes + 4 * int64_t{index};
    const float top = min(box[0], box[2]), bottom = max(box[0], box[2]);
    const float left = min(box[1], box[3]), right = max(box[1], box[3]);
    const float area = (bottom - top) * (right - left);
    bool dropped = false;
    for (int64_t i = 0; area > 0 && i < kept && !dropped; i += kLanes<float>) {
      const auto height = min(load(bottoms + i), splat(bottom)) - max(load(tops + i), splat(top));
      const auto width = min(load(rights + i), splat(right)) - max(load(lefts + i), splat(left));
      const auto shared = max(height, Vec<float>{}) * max(width, Vec<float>{});
      const auto over = shared / (load(areas + i) + area - shared) > splat(threshold);
      dropped = fold_lanes<int32_t>(over, [](auto a, auto b) { return a | b; });
    }
    if (dropped) continue;
    tops[kept] = top, lefts[kept] = left, bottoms[kept] = bottom, rights[kept] = right;
    areas[kept] = area;
    chosen[kept++] = index;
  }
  for (int64_t i = kept; i < count; ++i) chosen[i] = 0;
  *static_cast<int32_t*>(buffers[6]) = kept;
  return 0;
}

}  // namespace headrace::HEADRACE_ISA
