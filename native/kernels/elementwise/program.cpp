// Register programs: many elementwise ops and reductions in one pass over memory.
//
// The data is a matrix, cut into tiles of whole rows that stay in the cache. A slot holds a tile's
// part of one value, which has an element per row or per element, or is uniform. Each step is one
// SIMD loop from slots to a slot. Slots of inputs and outputs point into their buffers if they can.
#include "../../kernel.h"
#include "../../pool.h"
#include "../reduce.h"
#include "../runs.h"
#include "loops.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kMaxSlots = 512, kMaxStreams = 12, kLineBytes = 64;

// The parameters are a Program, then its inputs, outputs and steps, then the axes of its inputs.
// Inputs have the first slots and outputs the next. `lowerings/_registers.py` writes them.
struct Program {
  int64_t rows, tile_rows, task_rows, slot_bytes;
  int64_t prefetches, slots, inputs, outputs, steps;
};

enum InputKind { kImmediate, kUniform, kDense, kStrided };

struct Input {
  int64_t kind;
  int64_t source;  // A buffer, or the bits of an immediate.
  int64_t size, per_row;
  int64_t last_step;           // The last one that reads it.
  int64_t period, rank, axes;  // A strided input repeats after `period` elements.
};

struct Output {
  int64_t buffer, size, per_row;
  int64_t step;  // The one that writes it.
  int64_t
      per_task;  // Nonzero for a reduction down the columns: each task gives this many elements.
};

enum StepKind { kMap, kReduceRows, kReduceColumns, kExpand };

struct Step {
  int64_t kind, opcode, out, a, b, c;
  int64_t per_row;  // Of the larger of its operands and result.
  int64_t
      extra;  // kMap: which operands are uniform. kReduceColumns: their number. kExpand: the size.
};

HEADRACE_INLINE void fill_vector(char* to, uint64_t pattern) {
  store(reinterpret_cast<uint64_t*>(to), splat(pattern));
}

// Like every loop, these may write up to a vector past their end, which makes short runs cheap.
template <class T>
void repeat_elements(char* out, const char* in, const Axis* axes, int64_t rank, int64_t first,
                     int64_t count) {
  for_each_run(axes, rank, first, count, [&](int64_t from, int64_t, int64_t length) {
    const Vec<T> value = splat(read_as<T>(in + from));
    T* to = reinterpret_cast<T*>(out);
    store(to, value);
    for (int64_t i = kLanes<T>; i < length; i += kLanes<T>) store(to + i, value);
    out += length * sizeof(T);
  });
}

// Fills a slot with `count` elements of a broadcast array, from number `first` on.
void load_strided(char* out, const char* in, int64_t size, const Axis* axes, int64_t rank,
                  int64_t first, int64_t count) {
  if (axes[rank - 1].from != 0)
    return copy_strided(out, -first * size, in, size, axes, rank, first, count);
  (size == 4   ? repeat_elements<uint32_t>
   : size == 8 ? repeat_elements<uint64_t>
               : repeat_elements<uint8_t>)(out, in, axes, rank, first, count);
}

class Task {
 public:
  HEADRACE_INLINE Task(const int64_t* params, void* const* buffers, char* space)
      : program_(*reinterpret_cast<const Program*>(params)),
        inputs_(reinterpret_cast<const Input*>(params + sizeof(Program) / sizeof(int64_t))),
        outputs_(reinterpret_cast<const Output*>(inputs_ + program_.inputs)),
        steps_(reinterpret_cast<const Step*>(outputs_ + program_.outputs)),
        axes_(reinterpret_cast<const Axis*>(steps_ + program_.steps)),
        buffers_(buffers),
        space_(space) {}

  HEADRACE_INLINE int run(int64_t task) {
    for (int64_t i = 0; i < program_.slots; ++i) slots_[i] = own(i);
    const int64_t first = task * program_.task_rows;
    const int64_t end = min(program_.rows, first + program_.task_rows);
    for (int64_t row = first; row < end; row += program_.tile_rows) {
      const int64_t rows = min(program_.tile_rows, end - row);
      place_inputs(row, rows, row == first);
      place_outputs(row, rows, row == first);
      if (program_.prefetches) find_streams(row + rows);
      if (run_steps(rows, row == first)) return 1;
      store_outputs(row, rows, row + rows == end ? task : -1);
    }
    return 0;
  }

 private:
  HEADRACE_INLINE char* own(int64_t slot) const { return space_ + slot * program_.slot_bytes; }
  HEADRACE_INLINE char* buffer(int64_t index) const { return static_cast<char*>(buffers_[index]); }

  HEADRACE_INLINE void place_inputs(int64_t row, int64_t rows, bool is_first) {
    for (int64_t i = 0; i < program_.inputs; ++i) {
      const Input& input = inputs_[i];
      if (input.kind <= kUniform) {
        if (!is_first) continue;
        const bool is_given = input.kind == kImmediate;
        fill_vector(own(i), is_given ? input.source : pattern_of(buffer(input.source), input.size));
        continue;
      }
      const int64_t start = row * input.per_row, count = rows * input.per_row;
      const int64_t padded = round_up(count, kGranule);
      char* source = buffer(input.source);
      if (input.kind == kDense) {
        char* at = source + start * input.size;
        const bool fits = start + padded <= program_.rows * input.per_row;
        slots_[i] = fits ? at : own(i);
        if (!fits) copy_bytes(own(i), at, count * input.size);
        continue;
      }
      // A bias, for one, is the same in every tile.
      if (!is_first && program_.tile_rows * input.per_row % input.period == 0) continue;
      const Axis* axes = axes_ + input.axes;
      const Axis inner = axes[input.rank - 1];
      if (inner.from == input.size && padded <= inner.size &&
          start % inner.size + padded <= inner.size) {
        for_each_run(axes, input.rank, start, 1,
                     [&](int64_t from, int64_t, int64_t) { slots_[i] = source + from; });
      } else {
        slots_[i] = own(i);
        load_strided(own(i), source, input.size, axes, input.rank, start, count);
      }
    }
  }

  // Whether an output has the memory of an input that is still needed when the output is written.
  HEADRACE_INLINE bool would_clobber(const Output& output) const {
    for (int64_t i = 0; i < program_.inputs; ++i) {
      const Input& input = inputs_[i];
      const bool is_needed = input.kind == kDense && input.last_step > output.step;
      if (is_needed && buffers_[input.source] == buffers_[output.buffer]) return true;
    }
    return false;
  }

  HEADRACE_INLINE void place_outputs(int64_t row, int64_t rows, bool is_first) {
    for (int64_t i = 0, slot = program_.inputs; i < program_.outputs; ++i, ++slot) {
      const Output& output = outputs_[i];
      if (is_first) is_staged_[i] = output.per_task || would_clobber(output);
      const bool is_direct = !is_staged_[i] && rows * output.per_row % kGranule == 0;
      slots_[slot] =
          is_direct ? buffer(output.buffer) + row * output.per_row * output.size : own(slot);
    }
  }

  // Each step prefetches its share of the next tile, so that waiting for memory overlaps with work.
  HEADRACE_INLINE void find_streams(int64_t row) {
    stream_count_ = 0;
    const auto add = [&](int64_t index, int64_t row_bytes) {
      const int64_t bytes = min(program_.tile_rows, program_.rows - row) * row_bytes;
      if (bytes < 4 * kLineBytes || stream_count_ == kMaxStreams) return;
      const char* first = buffer(index) + row * row_bytes;
      for (int i = 0; i < stream_count_; ++i) {
        if (streams_[i].next == first) return;  // An update in place.
      }
      const auto share = static_cast<uint32_t>(bytes) / static_cast<uint32_t>(program_.steps) + 1;
      streams_[stream_count_++] = {first, first, share};
    };
    for (const Input* input = inputs_; input != inputs_ + program_.inputs; ++input) {
      if (input->kind == kDense) add(input->source, input->per_row * input->size);
    }
    for (const Output* output = outputs_; output != outputs_ + program_.outputs; ++output) {
      add(output->buffer, output->per_row * output->size);
    }
  }

  HEADRACE_INLINE void prefetch() {
    for (Stream* stream = streams_; stream != streams_ + stream_count_; ++stream) {
      const char *at = stream->next, *end = stream->due += stream->share;
      for (; at < end; at += kLineBytes) __builtin_prefetch(at, 0, 2);
      stream->next = at;
    }
  }

  HEADRACE_INLINE int run_steps(int64_t rows, bool is_first) {
    for (const Step *step = steps_, *end = steps_ + program_.steps; step != end; ++step) {
      prefetch();
      char* out = slots_[step->out];
      const char* a = slots_[step->a];
      const int64_t count = rows * step->per_row, extra = step->extra;
      if (step->kind == kMap) {
        if (loop_of(step->opcode)(out, a, slots_[step->b], slots_[step->c], count, extra)) return 1;
      } else if (step->kind == kReduceRows) {
        kReducers.of[step->opcode].along(out, a, rows, step->per_row);
      } else if (step->kind == kExpand) {
        const Axis axes[] = {{rows, extra, 0}, {step->per_row, 0, 0}};
        load_strided(out, a, extra, axes, 2, 0, count);
      } else {
        kReducers.of[step->opcode].down(out, a, extra == 1 ? count : rows, extra, extra, is_first);
      }
    }
    return 0;
  }

  // `finished` is the task's number after its last tile, and negative before.
  HEADRACE_INLINE void store_outputs(int64_t row, int64_t rows, int64_t finished) {
    for (int64_t i = 0, slot = program_.inputs; i < program_.outputs; ++i, ++slot) {
      const Output& output = outputs_[i];
      if (slots_[slot] != own(slot) || (output.per_task && finished < 0)) continue;
      const int64_t start = output.per_task ? finished * output.per_task : row * output.per_row;
      const int64_t count = output.per_task ? output.per_task : rows * output.per_row;
      copy_bytes(buffer(output.buffer) + start * output.size, own(slot), count * output.size);
    }
  }

  const Program program_;
  const Input* const inputs_;
  const Output* const outputs_;
  const Step* const steps_;
  const Axis* const axes_;
  void* const* const buffers_;
  char* const space_;
  char* slots_[kMaxSlots];
  bool is_staged_[kMaxSlots];
  struct Stream {
    const char *next, *due;
    int64_t share;
  } streams_[kMaxStreams];
  int stream_count_ = 0;
};

int run_task(const int64_t* params, void* const* buffers, int64_t task) {
  const Program& program = *reinterpret_cast<const Program*>(params);
  alignas(64) char small[4096];
  const size_t bytes = program.slots * program.slot_bytes;
  char* space = bytes <= sizeof small ? small : static_cast<char*>(scratch(0, bytes));
  return Task(params, buffers, space).run(task);
}

}  // namespace

HEADRACE_KERNEL(elementwise) {
  const Program& program = *reinterpret_cast<const Program*>(params);
  if (program.rows <= program.task_rows) return run_task(params, buffers, 0);
  int failed = 0;
  parallel_for(ceil_div(program.rows, program.task_rows), [&](int64_t task) {
    if (run_task(params, buffers, task)) __atomic_store_n(&failed, 1, __ATOMIC_RELAXED);
  });
  return failed;
}

}  // namespace headrace::HEADRACE_ISA
