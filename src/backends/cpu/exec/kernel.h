// How the CPU runs one operation.
//
//   Kernel --Bind--> Task
//   packed weights   loops and addresses for one shape
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/exec/operand.h"
#include "base/memory.h"
#include "ir/graph.h"
#include "skiff/options.h"

namespace skiff::cpu {

// Of a task that can compute any rows of its rank-4 result on their own, and so join a band.
struct Banding {
  int64_t multiple = 1;     // Within an image, a call starts at a multiple of this.
  int64_t cells = 64;       // A call with fewer cells than this wastes time.
  int64_t cache_bytes = 0;  // The weights and scratch that each call goes through.
  bool has_window = false;  // It overrides InputRows.
};

class Task {
 public:
  virtual ~Task() = default;

  // Parts are independent, and may run at once.
  virtual void RunPart(int64_t part, const Lane& lane) const = 0;
  // Runs after the last part.
  virtual void Finish(const Lane&) const {}

  // With `banding` only. The rows count through the whole batch, but lie within one image.
  virtual void RunRows(Range, const Lane&) const {}
  // The rows of one image of the first input that these rows of its result need. Neither end may
  // fall as `rows` rises. Any other input is read at the rows of the result.
  virtual Range InputRows(Range rows) const { return rows; }

  int64_t parts = 1;
  int64_t scratch_bytes = 0;
  double cycles = 0;  // A rough cost.
  std::optional<Banding> banding;

 protected:
  // Sets the cost, and as many parts as pay off, up to `most`.
  void Divide(double cost, int threads, int64_t most) {
    // Handing a part to another core takes about 1,000 cycles. Large parts are cut further, so that
    // a slow core can be relieved.
    constexpr double kLeastCycles = 4e3;
    constexpr double kLargeCycles = 2e5;
    cycles = cost;
    const double shares = threads == 1 ? 1 : std::clamp(cost / threads / kLargeCycles, 1.0, 8.0);
    parts = std::min<int64_t>(threads * static_cast<int64_t>(shares),
                              static_cast<int64_t>(cost / kLeastCycles));
    parts = std::max<int64_t>(1, std::min(parts, most));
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
  void RunPart(int64_t part, const Lane& lane) const final {
    RunRows(Range{0, rows_}.Part(part, parts), lane);
  }
  void RunRows(Range rows, const Lane& lane) const override {
    for (int64_t row = rows.begin; row < rows.end; ++row) RunRow(row, lane);
  }

 protected:
  void DivideRows(double cost, int threads, int64_t rows) {
    rows_ = rows;
    Divide(cost, threads, rows);
  }
  virtual void RunRow(int64_t row, const Lane& lane) const = 0;

 private:
  int64_t rows_ = 0;
};

// Not all the outputs are empty. `bind` outlives the task, which is dropped when it changes.
struct Call {
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  const ir::Bindings& bind;
  int threads;
};

class Kernel {
 public:
  explicit Kernel(std::string kernel_name = {}) : name(std::move(kernel_name)) {}
  virtual ~Kernel() = default;
  virtual std::unique_ptr<Task> Bind(const Call& call) const = 0;

  std::string name;  // In listings, if it says more than the primitive's.
};

// A kernel that is nothing but its task's constructor and what that needs from the node.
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
std::unique_ptr<Kernel> MakeKernel(Settings settings, std::string name = {}) {
  return std::make_unique<KernelOf<TaskType, Settings>>(std::move(settings), std::move(name));
}

// Zeroed memory for packed weights. They lie in the order in which a run reads them, on huge pages.
class WeightStore {
 public:
  float* Allocate(int64_t floats);

 private:
  std::vector<std::shared_ptr<void>> blocks_;
  std::span<float> free_;
  int64_t total_ = 0;
};

struct QuantizedLayer;

// What a kernel is made from.
struct Source {
  const ir::Node& node;
  Precision precision;
  WeightStore& store;
  const QuantizedLayer* quantized = nullptr;
  bool skips_rounding = false;  // As in quantized.h.
  // As in byte_storages.h. A kernel that can write the type that is wanted says so.
  bool reads_bytes = false;
  DType wanted_type = DType::kFloat32;
  bool writes_bytes = false;
  std::vector<bool> is_packed = std::vector<bool>(node.inputs.size());

  // The elements of a constant input that the kernel will keep in its own form, and not read at run
  // time.
  Tensor Pack(int input);
  bool IsInt8() const;
};

}  // namespace skiff::cpu
