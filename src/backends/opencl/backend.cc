// Compiles and runs a partition on an OpenCL device. A new shape records the launches and writes
// the table of their arguments; a repeated one only enqueues them.
#include <algorithm>
#include <utility>

#include "backends/gpu/schedule.h"
#include "backends/gpu/storage_types.h"
#include "backends/opencl/lower.h"
#include "runtime/device_module.h"

namespace skiff::opencl {
namespace {

// Memory that grows to the largest size asked of it. Growing loses the contents.
class GrowingBuffer {
 public:
  const cl::Buffer& Reserve(const Device& device, size_t bytes) {
    if (buffer_ != nullptr && bytes <= capacity_) return *buffer_;
    // Unlike the host's pages, spare room here is really taken, so there is little of it.
    const size_t roomy = buffer_ == nullptr ? bytes : bytes + bytes / 4;
    const size_t capacity = std::max(bytes, std::min(roomy, device.most_bytes()));
    Release();
    buffer_ = device.Allocate(capacity);
    capacity_ = capacity;
    return *buffer_;
  }

  size_t Release() {
    buffer_ = nullptr;
    return std::exchange(capacity_, 0);
  }

 private:
  Buffer buffer_;
  size_t capacity_ = 0;
};

struct Workspace final : runtime::Workspace {
  explicit Workspace(const Device& device) : queue(device) {}
  size_t ReleaseMemory() override { return arena.Release(); }

  Queue queue;
  GrowingBuffer arena;
};

struct Executable final : runtime::Executable {
  Executable(const runtime::Partition& partition, const Device& owner, Precision precision)
      : device(owner) {
    const runtime::Layout layout = runtime::LayOut(partition, [](const ir::Node&) {
      return runtime::Needs{runtime::Access::kAny, runtime::Access::kAny, runtime::Access::kAny};
    });
    const gpu::Formats formats = {precision == Precision::kHalf ? DType::kFloat16
                                                                : DType::kFloat32};
    const std::vector<DType> floats = gpu::ChooseFloatTypes(layout, formats);
    schedule = gpu::Schedule(layout, formats);
    for (const runtime::Operation& operation : layout.operations) {
      steps.push_back(
          Lower(operation, {device, floats[steps.size()] == DType::kFloat16, constants}));
      schedule.Add(
          operation, layout, "opencl", steps.back().owns_weights,
          [&](const Tensor& tensor) { return constants.Add(tensor); }, steps.back().kernel);
    }
    constants.Upload(device);
  }

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces& workspaces) const override;
  std::vector<StepInfo> Steps() const override { return schedule.Steps(); }

  const Device& device;
  Constants constants;
  gpu::Schedule schedule;
  std::vector<Step> steps;  // There is one for each task.
};

class Execution final : public runtime::Execution {
 public:
  Execution(const Executable& executable, Workspace& workspace)
      : executable_(executable),
        tasks_(executable.schedule.tasks()),
        workspace_(workspace),
        bound_(executable.schedule) {}

  void Run(const runtime::Request& request) override {
    if (request.extents_changed) Record(request.bindings);
    fault_ = {};
    try {
      Enqueue(request);
      workspace_.queue.Finish();
    } catch (...) {
      // The caller may free its tensors now, and the next request should find all the memory free.
      workspace_.queue.Drain();
      workspace_.ReleaseMemory();
      throw;
    }
    if (fault_.task == 0) return;
    gpu::ThrowFault(tasks_.at(fault_.task - 1).record, fault_.extent < 0,
                    static_cast<int64_t>(uint64_t{fault_.index_high} << 32 | fault_.index_low),
                    fault_.extent);
  }

 private:
  void Record(const ir::Bindings& bind) {
    recording_ = {.fault_offset = bound_.Plan(bind)};
    recording_.arena_bytes = recording_.fault_offset;
    task_ends_.clear();
    for (size_t i = 0; i < tasks_.size(); ++i) {
      Call call(recording_, executable_.device, bind, static_cast<int>(i));
      try {
        for (const auto& location : tasks_[i].outputs) call.out.push_back(bound_.Bind(location));
        for (const auto& location : tasks_[i].inputs) call.in.push_back(bound_.Bind(location));
        if (call.out[0].size() > 0) executable_.steps[i].launch(call);
      } catch (const Error& error) {
        Fail("{}: {}", tasks_[i].record.info().origin, error.what());
      }
      task_ends_.push_back(recording_.launches.size());
    }
  }

  void Enqueue(const runtime::Request& request) {
    static constexpr Fault kNoFault = {};
    const Device& device = executable_.device;
    Queue& queue = workspace_.queue;
    const std::vector<std::byte>& table = recording_.table;
    const Memory memory = {workspace_.arena.Reserve(device, recording_.arena_bytes),
                           executable_.constants.buffer(), table_.Reserve(device, table.size())};
    const size_t fault_bytes = recording_.may_fault ? sizeof(Fault) : 0;

    if (request.extents_changed) queue.Write(memory.table, 0, table.size(), table.data());
    queue.Write(memory.arena, recording_.fault_offset, fault_bytes, &kNoFault);
    for (const auto& port : bound_.inputs()) {
      const Tensor& input = *request.inputs[port.index];
      queue.Write(memory.arena, port.offset, input.bytes(), input.raw());
    }
    if (request.profile == nullptr) {
      queue.Run(recording_.launches, memory);
    } else {
      for (size_t i = 0, start = 0; i < tasks_.size(); start = task_ends_[i++]) {
        const auto launches = std::span(recording_.launches).first(task_ends_[i]).subspan(start);
        request.profile->push_back(
            tasks_[i].record.Profile(request.bindings, queue.Time(launches, memory)));
      }
    }
    for (const auto& port : bound_.outputs()) {
      Tensor& output = *request.outputs[port.index];
      output.Reset(port.dtype, port.shape);
      queue.Read(memory.arena, port.offset, output.bytes(), output.raw());
    }
    queue.Read(memory.arena, recording_.fault_offset, fault_bytes, &fault_);
  }

  const Executable& executable_;
  const std::vector<gpu::Schedule::Task>& tasks_;
  Workspace& workspace_;
  gpu::BoundSchedule bound_;
  Recording recording_;
  std::vector<size_t> task_ends_;  // Each is the index after a task's last launch.
  GrowingBuffer table_;
  Fault fault_ = {};
};

std::unique_ptr<runtime::Execution> Executable::Start(runtime::Workspaces& workspaces) const {
  return std::make_unique<Execution>(*this, workspaces.Get<Workspace>(device));
}

class Backend final : public runtime::Backend {
 public:
  explicit Backend(const Options& options)
      : device_(Device::Open(options.gpu)), precision_(options.precision) {
    device_.Prepare(precision_ == Precision::kHalf, options.cache_folder);
  }

  bool Takes(const ir::Node& node) const override { return CanLower(node); }
  std::unique_ptr<runtime::Executable> Compile(const runtime::Partition& partition) const override {
    return std::make_unique<Executable>(partition, device_, precision_);
  }

 private:
  Device& device_;
  Precision precision_;
};

class Module final : public runtime::DeviceModule {
 public:
  void Open(int number) const override { Device::Open(number); }
  std::unique_ptr<runtime::Backend> MakeBackend(const Options& options) const override {
    return std::make_unique<Backend>(options);
  }
};

}  // namespace
}  // namespace skiff::opencl

const skiff::runtime::DeviceModule* SkiffModule(std::string_view version) {
  return skiff::runtime::ModuleForVersion<skiff::opencl::Module>(version, SKIFF_VERSION);
}
