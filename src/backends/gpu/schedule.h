// A partition's layout as a GPU runs it: tasks in a row, whose operands are constants or lie in one
// arena, the partition's inputs and outputs included.
#pragma once

#include <climits>
#include <functional>
#include <vector>

#include "backends/gpu/dim_table.h"
#include "backends/gpu/operand.h"
#include "runtime/arena_plan.h"
#include "runtime/layout.h"

namespace skiff::gpu {

class Schedule {
 public:
  // A View, with indices into the DimTable.
  struct Location {
    int buffer;
    int offset;
    PerAxis<int> shape;
    PerAxis<int> strides;
  };
  struct Task {
    std::vector<Location> inputs;
    std::vector<Location> outputs;
    runtime::StepRecord record;
  };
  // Gives the tensor's address or handle on the device.
  using Upload = std::function<void*(const Tensor&)>;

  Schedule() = default;
  Schedule(const runtime::Layout& layout, bool half);

  // Appends the layout's next operation. A step that `owns_weights` has its own form of its second
  // input, and reads only the shape.
  void Add(const runtime::Operation& operation, const runtime::Layout& layout, std::string_view device,
           bool owns_weights, const Upload& upload, std::string_view kernel = {});

  const std::vector<Task>& tasks() const { return tasks_; }
  std::vector<StepInfo> Steps() const;

 private:
  friend class BoundSchedule;

  struct Buffer {
    runtime::Storage::Kind kind;
    int index;
    DType dtype;
    PerAxis<int> shape;
    void* constant = nullptr;
    int first_task = INT_MAX;
    int last_task = -1;
  };

  std::vector<Location> Enter(const std::vector<runtime::View>& views);

  DimTable dims_;
  std::vector<Buffer> buffers_;
  std::vector<Task> tasks_;
};

// For what a task's kernel found wrong with its data: a division by zero, or else an index.
[[noreturn]] void ThrowFault(const runtime::StepRecord& task, bool divided_by_zero, int64_t index,
                             int64_t extent);

// Where everything lies for one session's latest extents.
class BoundSchedule {
 public:
  explicit BoundSchedule(const Schedule& schedule)
      : schedule_(schedule), blocks_(schedule.buffers_.size()) {}

  // Returns the arena's size.
  int64_t Plan(const ir::Bindings& bind);

  // Its data is a constant's, or null for the arena.
  Operand Bind(const Schedule::Location& location) const;

  struct Port {
    int index;  // Among the partition's inputs or outputs.
    DType dtype;
    Ints shape;
    int64_t offset;  // In the arena.
  };
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

 private:
  Sizes ValuesOf(const PerAxis<int>& dims) const;

  const Schedule& schedule_;
  Ints values_;  // Of the dims.
  std::vector<runtime::ArenaBlock> blocks_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace skiff::gpu
