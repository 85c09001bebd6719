// Launches the rounds of a loop, one ahead of the last whose condition is known.
#include "backends/cuda/rounds.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cuda/rounds_plan.h"
#include "backends/cuda/transfer.h"
#include "base/limits.h"

namespace skiff::cuda {
namespace {

using Stage = RoundsPlan::Stage;
using Memory = std::shared_ptr<GrowingBuffer>;

// A tensor on the device. Its memory is not used again while a copy of this is held.
struct Slot {
  Memory memory;
  DType dtype = DType::kFloat32;
  Ints shape;
  Ints room;  // It is the shape of the memory, which may be longer along one axis.

  std::byte* data() const { return static_cast<std::byte*>(memory->memory.get()); }
};

// Copies a slot's elements to memory that has the shape `room`.
void CopySlot(const Slot& from, void* to, const Ints& room, cudaStream_t stream) {
  if (Volume(from.shape) == 0) return;
  size_t axis = 0;
  while (axis < room.size() && room[axis] == from.shape[axis] && from.room[axis] == room[axis])
    ++axis;
  if (axis == room.size()) return Transfer(to, from.data(), BytesOf(from.dtype, room), stream);
  const size_t step = Volume(std::span(room).subspan(axis + 1)) * SizeOf(from.dtype);
  CheckCuda(cudaMemcpy2DAsync(to, room[axis] * step, from.data(), from.room[axis] * step,
                              from.shape[axis] * step, Volume(std::span(room).first(axis)),
                              cudaMemcpyDefault, stream),
            "copying a loop's state");
}

class Rounds final : public runtime::Execution {
 public:
  Rounds(const RoundsPlan& plan, Workspace& workspace, const runtime::Deadline& deadline)
      : plan_(plan),
        workspace_(workspace),
        deadline_(deadline),
        stream_(workspace.queue().stream),
        pools_(plan.slots) {
    const DeviceGuard guard(workspace.device());
    for (Report& report : reports_)
      report = {AllocateMapped(sizeof(Fault) * (plan.partitions.size() + 1)), MakeEvent()};
  }

  void Run(const runtime::Request& request) override {
    const DeviceGuard guard(workspace_.device());
    try {
      RunOnStream(request);
    } catch (...) {
      workspace_.Abandon();
      ReleaseMemory();
      throw;
    }
  }

  size_t ReleaseMemory() override {
    size_t bytes = 0;
    slots_.clear();
    routes_.clear();
    for (std::vector<Memory>& pool : pools_) {
      for (const Memory& memory : std::exchange(pool, {})) bytes += memory->capacity;
    }
    return bytes;
  }

 private:
  // What a round tells the host: a Fault for each partition, and then the condition.
  struct Report {
    MappedMemory memory;
    Event end;

    Fault* faults() const { return static_cast<Fault*>(memory.get()); }
  };
  // A graph holds addresses, so each set of buffers that a partition meets has its own launcher.
  struct Route {
    std::unique_ptr<Launcher> launcher;
    Ints symbol_values;
  };

  void RunOnStream(const runtime::Request& request) {
    ir::Bindings& bind = request.bindings;
    profiles_.assign(request.profile != nullptr ? plan_.partitions.size() : 0, {});
    slots_.assign(plan_.slots, {});
    for (size_t i = 1; i < request.inputs.size(); ++i)
      Upload(*request.inputs[i], static_cast<int>(i) - 1);
    for (const auto& [slot, constant] : plan_.constants) Upload(constant, slot);
    std::vector<Slot> states(slots_.begin(), slots_.begin() + std::ssize(request.outputs));
    const bool starts = Fetch(request.inputs[0]->raw());
    workspace_.StartTimer();
    if (starts) states = Iterate(std::move(states), bind);
    workspace_.StopTimer();
    BindExtents(plan_.states, states, bind);
    for (size_t i = 0; i < states.size(); ++i) {
      Tensor& output = *request.outputs[i];
      request.residences[i] == runtime::Residence::kGpu
          ? output.ResetOnGpu(states[i].dtype, states[i].shape, workspace_.device())
          : output.Reset(states[i].dtype, states[i].shape);
      CopySlot(states[i], output.raw(), states[i].shape, stream_);
    }
    workspace_.Wait();
    for (const std::vector<StepProfile>& profile : profiles_)
      request.profile->insert(request.profile->end(), profile.begin(), profile.end());
  }

  // The round after the last leaves the states before it as they were, and its errors do not count.
  std::vector<Slot> Iterate(std::vector<Slot> states, ir::Bindings& bind) {
    states = LaunchRound(states, reports_[0], bind);
    for (size_t last = 0;; last = 1 - last) {
      deadline_.check();
      if (!profiles_.empty() && !GoesOn(reports_[last])) return states;
      std::vector<Slot> next;
      try {
        next = LaunchRound(states, reports_[1 - last], bind);
      } catch (const Error&) {
        if (GoesOn(reports_[last])) throw;
        return states;
      }
      if (!GoesOn(reports_[last])) return states;
      states = std::move(next);
    }
  }

  std::vector<Slot> LaunchRound(const std::vector<Slot>& states, const Report& report,
                                ir::Bindings& bind) {
    std::fill_n(report.faults(), plan_.partitions.size(), Fault{});
    std::ranges::copy(states, slots_.begin());
    BindExtents(plan_.states, states, bind);
    std::vector<Slot> results = LaunchBlock(plan_.body, report, bind);
    Transfer(report.faults() + plan_.partitions.size(), results[0].data(), sizeof(bool), stream_);
    CheckCuda(cudaEventRecord(report.end.get(), stream_), "running");
    results.erase(results.begin());
    return results;
  }

  bool GoesOn(const Report& report) const {
    CheckCuda(cudaEventSynchronize(report.end.get()), "running");
    const Fault* fault = report.faults();
    for (const CompiledPartition& partition : plan_.partitions) partition.ThrowIf(*fault++);
    return *reinterpret_cast<const unsigned char*>(fault) != 0;
  }

  std::vector<Slot> LaunchBlock(const RoundsPlan::Block& block, const Report& report,
                                ir::Bindings& bind) {
    for (const Stage& stage : block.stages) {
      for (const ir::Requirement& requirement : stage.requirements) requirement.Verify(bind);
      if (stage.branches.empty()) {
        LaunchPartition(stage, report.faults()[stage.partition], bind);
        continue;
      }
      const bool holds =
          stage.condition ? bind(*stage.condition) != 0 : Fetch(slots_[stage.inputs[0]].data());
      std::vector<Slot> results = LaunchBlock(stage.branches[holds ? 0 : 1], report, bind);
      BindExtents(stage.extents, results, bind);
      for (size_t i = 0; i < results.size(); ++i) slots_[stage.outputs[i]] = std::move(results[i]);
    }
    for (const ir::Requirement& requirement : block.last_requirements) requirement.Verify(bind);
    std::vector<Slot> results;
    results.reserve(block.outputs.size());
    for (const int slot : block.outputs) results.push_back(slots_[slot]);
    return results;
  }

  void LaunchPartition(const Stage& stage, Fault& fault, const ir::Bindings& bind) {
    for (const int slot : stage.outputs) slots_[slot] = {};
    for (size_t i = 0; i < stage.growths.size(); ++i) {
      const auto& [input, output, axis, capacity] = stage.growths[i];
      MakeRoom(stage.inputs[input], axis, bind(capacity));
      Slot& grown = slots_[stage.outputs[output]] = slots_[stage.inputs[input]];
      grown.shape[axis] = bind(stage.grown_extents[i]);
    }
    std::vector<const void*> key = {&fault};
    for (const int slot : stage.inputs) key.push_back(slots_[slot].memory.get());
    for (const int slot : stage.outputs) {
      if (slots_[slot].memory == nullptr) slots_[slot].memory = FreeMemoryOf(slot);
      key.push_back(slots_[slot].memory.get());
    }
    auto& [launcher, symbol_values] = routes_[key];
    if (launcher == nullptr)
      launcher = std::make_unique<Launcher>(plan_.partitions[stage.partition], workspace_,
                                            deadline_, fault);
    launcher->Plan(bind, !std::ranges::equal(symbol_values, bind.symbol_values()));
    symbol_values.assign(bind.symbol_values().begin(), bind.symbol_values().end());
    for (const Launcher::Port& port : launcher->inputs())
      launcher->Redirect(port, slots_[stage.inputs[port.index]].data());
    for (const Launcher::Port& port : launcher->outputs()) {
      Slot& slot = slots_[stage.outputs[port.index]];
      slot = Reserved({slot.memory, port.dtype, port.shape, port.shape});
      launcher->Redirect(port, slot.data());
    }
    profiles_.empty() ? launcher->Launch(bind)
                      : AddProfile(*launcher, profiles_[stage.partition], bind);
  }

  // A profile has each step once, with the sums over all rounds.
  static void AddProfile(Launcher& launcher, std::vector<StepProfile>& totals,
                         const ir::Bindings& bind) {
    std::vector<StepProfile> steps;
    launcher.Profile(bind, steps);
    for (size_t i = 0; i < totals.size(); ++i) {
      steps[i].seconds += totals[i].seconds;
      steps[i].flops += totals[i].flops;
      steps[i].bytes += totals[i].bytes;
    }
    totals = std::move(steps);
  }

  void MakeRoom(int index, int axis, int64_t capacity) {
    Slot& slot = slots_[index];
    if (slot.room[axis] == capacity) return;
    Slot moved = {FreeMemoryOf(index), slot.dtype, slot.shape, slot.shape};
    moved.room[axis] = capacity;
    moved = Reserved(std::move(moved));
    CopySlot(slot, moved.data(), moved.room, stream_);
    slot = std::move(moved);
  }

  // Work that is queued may still read this memory, but the stream runs it before any new work.
  Memory FreeMemoryOf(int slot) {
    std::vector<Memory>& pool = pools_[slot];
    const auto found = std::ranges::find(pool, 1, &Memory::use_count);
    return found != pool.end() ? *found : pool.emplace_back(std::make_shared<GrowingBuffer>());
  }

  // Kernels read whole vectors, and so a little past the end.
  Slot Reserved(Slot slot) {
    workspace_.Reserve(*slot.memory, BytesOf(slot.dtype, slot.room) + kVectorSize * sizeof(float),
                       0);
    return slot;
  }

  void Upload(const Tensor& tensor, int slot) {
    slots_[slot] = Reserved({FreeMemoryOf(slot), tensor.dtype(), tensor.shape(), tensor.shape()});
    Transfer(slots_[slot].data(), tensor.raw(), tensor.bytes(), stream_);
  }

  // Waits for a bool, on the host or on the device.
  bool Fetch(const void* condition) const {
    unsigned char value = 0;
    Transfer(&value, condition, sizeof(value), stream_);
    CheckCuda(cudaStreamSynchronize(stream_), "running");
    return value != 0;
  }

  static void BindExtents(const RoundsPlan::Extents& extents, const std::vector<Slot>& tensors,
                          ir::Bindings& bind) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      for (size_t axis = 0; axis < extents.shapes[i].size(); ++axis) {
        const int symbol = extents.shapes[i][axis].NewestSymbol();
        if (symbol >= extents.first_symbol) bind.Set(symbol, tensors[i].shape[axis]);
      }
    }
  }

  const RoundsPlan& plan_;
  Workspace& workspace_;
  const runtime::Deadline& deadline_;
  cudaStream_t stream_;
  std::array<Report, 2> reports_;           // Rounds take turns with them.
  std::vector<std::vector<Memory>> pools_;  // Each slot has one.
  std::vector<Slot> slots_;
  std::map<std::vector<const void*>, Route> routes_;
  std::vector<std::vector<StepProfile>> profiles_;  // If asked for, each partition has one.
};

class Executable final : public runtime::Executable {
 public:
  Executable(const ir::While& loop, int bound_symbols, const Options& options)
      : plan_(loop, bound_symbols, options) {}

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces& workspaces) const override {
    return std::make_unique<Rounds>(plan_, workspaces.Get<Workspace>(plan_.device, nullptr),
                                    workspaces.Get<runtime::Deadline>(&CheckDeadline));
  }
  bool ReadsGpuMemory() const override { return true; }

  std::vector<StepInfo> Steps() const override {
    std::vector<StepInfo> steps;
    for (const CompiledPartition& partition : plan_.partitions)
      std::ranges::move(partition.schedule.Steps(), std::back_inserter(steps));
    return steps;
  }

 private:
  RoundsPlan plan_;
};

}  // namespace

std::unique_ptr<runtime::Executable> CompileRounds(const ir::Node& loop, int bound_symbols,
                                                   const Options& options) {
  const ir::While& op = *loop.As<ir::While>();
  if (!RoundsPlan::Covers(*op.graphs[0])) return nullptr;
  return std::make_unique<Executable>(op, bound_symbols, options);
}

}  // namespace skiff::cuda
