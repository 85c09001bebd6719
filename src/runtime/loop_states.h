// The states of a loop, which pass from one iteration to the next without being copied whole.
//
// Most states trade buffers with the body's results. But a body that appends to a state, or
// scatters into it, would still write all of it in each iteration, and the loop would take
// quadratic time. Such a body runs only as far as the change, which is then applied in place.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "runtime/plan.h"

namespace skiff::runtime {

// How one state gets its next value from the body's outputs.
struct StateUpdate {
  enum class Kind {
    kReplace,  // The one source is the next value.
    kAppend,   // The sources follow the start of the present value along an axis.
    kScatter,  // The sources are the indices and the updates of a scatter.
  };
  // One of the body's outputs. If the body's next run leaves its memory alone, it needs no copy.
  struct Source {
    size_t output = 0;
    bool can_share = false;
  };

  Kind kind = Kind::kReplace;
  std::vector<Source> sources;
  ir::Scatter scatter;
  // The change works on the state in `shape`, along `axis`. It leaves the state in `next_shape`.
  ir::Shape shape;
  ir::Shape next_shape;
  int axis = 0;
  ir::Dim kept;         // kAppend keeps this much of the axis.
  bool is_read = true;  // Whether the body still reads the state's elements.
  std::string origin;
};

struct LoopBody {
  Selection selection;  // It gives the body's other outputs in their places.
  std::vector<StateUpdate> updates;
};

// The body's first `count` inputs are the states, and their next values are its outputs from
// `first_output` on.
LoopBody PlanLoopBody(const ir::Graph& body, size_t count, size_t first_output);

// Holds one session's states while a loop runs. They live in the loop's first results.
class LoopStates {
 public:
  explicit LoopStates(std::span<const StateUpdate> updates);

  void Start(std::span<const Tensor* const> initial, std::span<Tensor* const> results);
  void PassTo(PlanRunner& body) const;
  // Takes the next values after a run of the body, whose outputs are no longer valid afterwards.
  void Advance(PlanRunner& body, const ir::Bindings& bind);
  // Makes each result a dense tensor that owns its memory.
  void Finish();
  size_t ReleaseMemory();

 private:
  // A growing state is a matrix of bytes, with a row for each index of the axes before the one that
  // grows. The rows are `pitch` bytes apart, which leaves each room to grow.
  struct Growth {
    Tensor storage;
    int64_t rows = 0;
    int64_t row_bytes = 0;
    int64_t pitch = 0;
  };
  struct State {
    std::vector<Tensor> sources;
    Growth growth;
  };

  void Append(size_t index, const ir::Bindings& bind);
  void Scatter(size_t index, const ir::Bindings& bind);

  std::span<const StateUpdate> updates_;
  std::span<Tensor* const> results_;
  std::vector<State> states_;
};

// Copies a host tensor, and reuses the target's memory if it can.
void CopyTensor(const Tensor& source, Tensor& target);

}  // namespace skiff::runtime
