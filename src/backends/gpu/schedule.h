// A partition's layout as a GPU runs it: a sequence of tasks, one for each step. Their operands are
// constants or lie in one arena, which also holds the partition's inputs and outputs.
#pragma once

#include <climits>
#include <functional>
#include <vector>

#include "backends/gpu/dim_table.h"
#include "backends/gpu/operand.h"
#include "backends/gpu/storage_types.h"
#include "runtime/arena_plan.h"
#include "runtime/layout.h"

namespace skiff::gpu {

class Schedule {
 public:
  // A runtime::View whose symbolic dims are replaced by their indices in the DimTable.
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
  // Copies a constant to the device, and returns its address or handle there.
  using Upload = std::function<void*(const Tensor&)>;

  Schedule() = default;
  Schedule(const runtime::Layout& layout, const Formats& formats);

  // Appends the layout's next operation. A step that `owns_weights` has packed its second input
  // itself and reads only that input's shape, so the input is not uploaded.
  void Add(const runtime::Operation& operation, const runtime::Layout& layout,
           std::string_view device, bool owns_weights, const Upload& upload,
           std::string_view kernel = {});

  // Keeps small buffers apart if their tasks could run side by side. Call it after the last Add.
  void AllowOverlap();

  const std::vector<Task>& tasks() const { return tasks_; }
  std::vector<StepInfo> Steps() const;

 private:
  friend class BoundSchedule;

  struct Buffer {
    runtime::Storage::Kind kind;
    int index;
    StorageType type;
    PerAxis<int> shape;
    void* constant = nullptr;
    int first_task = INT_MAX;
    int last_task = -1;
    // These also span the tasks that may run at the same time as its own.
    int first_overlap = INT_MAX;
    int last_overlap = -1;
  };

  std::vector<Location> Enter(const std::vector<runtime::View>& views);

  DimTable dims_;
  std::vector<Buffer> buffers_;
  std::vector<Task> tasks_;
};

// Throws the error that a task's kernel found in its data: a division by zero, or else an index
// that is out of range.
[[noreturn]] void ThrowFault(const runtime::StepRecord& task, bool divided_by_zero, int64_t index,
                             int64_t extent);

// A schedule with the offsets and extents that it has for one session's latest input shapes.
class BoundSchedule {
 public:
  explicit BoundSchedule(const Schedule& schedule)
      : schedule_(schedule), blocks_(schedule.buffers_.size()) {}

  // Places the buffers for new extents, and returns the arena's size in bytes.
  int64_t Plan(const ir::Bindings& bind);

  // The result's `data` is a constant's address or handle, or null if it lies in the arena.
  Operand Bind(const Schedule::Location& location) const;

  struct Port {
    int index;  // It counts among the partition's inputs or outputs.
    DType dtype;
    Ints shape;
    int64_t offset;  // It counts bytes from the arena's start.
    int buffer;
  };
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // Has the tasks find a port at another offset, which may lie outside the arena.
  void Move(const Port& port, int64_t offset) { blocks_[port.buffer].offset = offset; }

  // Whether one of the tasks writes memory that the other reads or writes.
  bool Conflict(int task, int other) const;

 private:
  Sizes ValuesOf(const PerAxis<int>& dims) const;

  const Schedule& schedule_;
  Ints values_;  // The value of each dim in the DimTable.
  std::vector<runtime::ArenaBlock> blocks_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace skiff::gpu
