// The interface of a CPU operation. A Kernel is made once, from a Source, and holds what no input
// shape changes, such as packed weights. Binding it to shapes gives a Task, which holds the loop
// bounds and the division of the work.
//
// A cell is one position of a channels-last image, with all its channels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/exec/operand.h"
#include "backends/cpu/exec/weight_store.h"
#include "base/memory.h"
#include "ir/graph.h"
#include "skiff/options.h"

namespace skiff::cpu {

// Describes a task that can compute any rows of its rank-4 result on their own, and so can join a
// chain (bands.h).
struct Banding {
  int64_t multiple = 1;     // Within an image, a call starts at a multiple of this.
  int64_t cells = 64;       // A call with fewer cells than this wastes time.
  int64_t cache_bytes = 0;  // The weights and scratch that each call goes through.
  bool has_window = false;  // Whether the task overrides InputRows.
};

struct Call;

class Task {
 public:
  virtual ~Task() = default;

  // Runs on the calling thread before the first part, unless the task is in a chain.
  virtual void Start() const {}
  // Runs a part of one of the `stages`. Each stage ends before the next begins, and the last before
  // the first call of RunPart.
  virtual void RunStage(size_t /*stage*/, int64_t /*part*/, const ThreadContext&) const {}
  // Parts are independent, and may run at once.
  virtual void RunPart(int64_t part, const ThreadContext& context) const = 0;
  // Runs on the calling thread after the last part.
  virtual void Finish(const ThreadContext&) const {}

  // Computes some rows of the result, for a task that has `banding`. The rows are numbered through
  // the whole batch, but lie within one image.
  virtual void RunRows(Range, const ThreadContext&) const {}
  // The rows of one image of the first input that these rows of its result need. Neither end may
  // fall as `rows` rises. Any other input is read at the rows of the result.
  virtual Range InputRows(Range rows) const { return rows; }

  int64_t parts = 1;
  Ints stages;  // The number of parts in each. RunRows must do without them.
  // The threads cut the result's columns into this many shares (Operand::column_shares).
  int64_t column_shares = 1;
  // The result may take this input's place in memory, as each element of the input is read only to
  // compute the same element of the result, and before that is first written.
  int overwritable_input = -1;
  int64_t scratch_bytes = 0;
  int64_t shared_bytes = 0;  // The scratch that all threads share, from one stage to the next.
  double cycles = 0;         // An estimate of the whole task's time on one core.
  std::optional<Banding> banding;

 protected:
  // Records the task's cost in cycles, and chooses its number of parts:
  //
  //   shares = max(clamp(cost / threads / kLargeCycles, 1, kMostShares),
  //                cost / threads / kMostCycles)
  //   parts = min(threads * shares, cost / kLeastCycles, most)
  //
  // Handing a part to another core takes about 1,000 cycles, so a part should be several times
  // that. A thread's share of a large task is cut further, so that a fast core can relieve a slow
  // one. A run can be stopped only between parts, so none should take long. The constants are
  // estimates.
  void Divide(double cost, int threads, int64_t most);
  // Regroups the parts that Divide chose into a grid, whose columns are cut like those of the first
  // input. That suits a task in which each column of the result reads the same one of the input.
  // If there are fewer `rows` than threads, more shares of the columns keep them busy.
  void FollowColumns(const Call& call, int64_t columns, int64_t rows = INT64_MAX);
  // These give a part's share in such a grid.
  Range RowsOf(int64_t part, Range all) const {
    return all.Part(part / column_shares, parts / column_shares);
  }
  Range ColumnsOf(int64_t part, Range all) const {
    return all.Part(part % column_shares, column_shares, kernels::kMaxLanes);
  }
  // Returns the offset of `floats` more floats of scratch.
  int64_t AddScratch(int64_t floats) {
    const int64_t offset = scratch_bytes;
    scratch_bytes += RoundUp(CheckedMultiply(floats, sizeof(float)), kAlignment);
    return offset;
  }
};

// A task whose parts are runs of the rows of an image.
class ImageTask : public Task {
 public:
  void RunPart(int64_t part, const ThreadContext& context) const final {
    RunRows(Range{0, rows_}.Part(part, parts), context);
  }
  void RunRows(Range rows, const ThreadContext& context) const override {
    for (int64_t row = rows.begin; row < rows.end; ++row) RunRow(row, context);
  }

 protected:
  void DivideRows(double cost, int threads, int64_t rows) {
    rows_ = rows;
    Divide(cost, threads, rows);
  }
  virtual void RunRow(int64_t row, const ThreadContext& context) const = 0;

 private:
  int64_t rows_ = 0;
};

// The arguments of Kernel::Bind. At least one output has elements. `bind` outlives the task, which
// is dropped when the bindings change.
struct Call {
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  const ir::Bindings& bind;
  int threads;
};

// Which of a kernel's operands may be stored in bf16 (bf16_storage.h).
struct Bf16Use {
  std::vector<int> inputs;
  bool result = false;
  bool multiplies = false;   // It rounds its first input to bf16 in any case.
  bool moves_words = false;  // It only moves parts of rows, and so takes two elements as a float.
};

class Kernel {
 public:
  explicit Kernel(std::string kernel_name = {}) : name(std::move(kernel_name)) {}
  virtual ~Kernel() = default;
  virtual std::unique_ptr<Task> Bind(const Call& call) const = 0;

  std::string name;  // Listings show this, or the primitive's name if it is empty.
  // The kernel keeps these constant inputs in its own form, and does not read them at run time.
  std::vector<int> packed_inputs;
  Bf16Use bf16;
};

// A kernel that only keeps some settings, and hands them to its task's constructor.
template <typename TaskType, typename Settings>
class KernelOf final : public Kernel {
 public:
  explicit KernelOf(Settings settings, std::string kernel_name = {})
      : Kernel(std::move(kernel_name)), settings_(std::move(settings)) {}
  std::unique_ptr<Task> Bind(const Call& call) const override {
    return std::make_unique<TaskType>(settings_, call);
  }

 private:
  Settings settings_;
};

template <typename TaskType, typename Settings>
std::unique_ptr<Kernel> MakeKernel(Settings settings, std::string name = {}, Bf16Use bf16 = {}) {
  auto kernel =
      std::make_unique<KernelOf<TaskType, Settings>>(std::move(settings), std::move(name));
  kernel->bf16 = std::move(bf16);
  return kernel;
}

// What a kernel is made from: a node, and what the back end has decided about it.
struct Source {
  const ir::Node& node;
  Precision precision;
  WeightStore& store;
  // The node's readers will apply its final fake quantisation (int8/plan.h).
  bool defers_quantization = false;
  // The type in which each input is stored, which may be int8 for floats (int8/storage.h).
  std::vector<DType> input_types = {};

  // Evaluates a constant input of the node.
  Tensor Constant(int input) const;
};

}  // namespace skiff::cpu
