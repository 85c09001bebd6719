// Compiles and runs a partition on an NPU. NPU compilers want fixed extents, so each shape is
// compiled when it first comes, and a model keeps the latest few.
#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "backends/npu/vendor.h"
#include "base/stopwatch.h"
#include "reference/evaluate.h"
#include "runtime/device_module.h"

namespace skiff::npu {
namespace {

constexpr size_t kShapesKept = 8;

Subgraph Detach(const runtime::Partition& partition) {
  Subgraph subgraph;
  std::unordered_map<const ir::Value*, int> numbers;
  const auto number_of = [&](const ir::Value* value) {
    const auto [entry, is_new] = numbers.try_emplace(value, static_cast<int>(numbers.size()));
    if (is_new)
      subgraph.values.push_back(
          {*value, value->is_constant ? reference::Evaluate(value) : Tensor()});
    return entry->second;
  };
  std::ranges::transform(partition.inputs, std::back_inserter(subgraph.inputs), number_of);
  for (const ir::Node* node : partition.nodes) {
    Subgraph::Node copy = {
        node->op,
        {},
        node->arity,
        node->epilogue,
        node->epilogue.empty() ? node->output()->shape : node->shape_before_epilogue};
    std::ranges::transform(node->inputs, std::back_inserter(copy.inputs), number_of);
    copy.output = number_of(node->output());
    subgraph.nodes.push_back(std::move(copy));
  }
  std::ranges::transform(partition.outputs, std::back_inserter(subgraph.outputs), number_of);
  return subgraph;
}

class Executable final : public runtime::Executable {
 public:
  Executable(const runtime::Partition& partition, Vendor& vendor)
      : vendor_(vendor), subgraph_(Detach(partition)) {
    for (const ir::Node* node : partition.nodes) {
      records_.emplace_back(*node, "npu");
      naive_.emplace_back(*node);
    }
  }

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces&) const override;

  std::vector<StepInfo> Steps() const override {
    std::vector<StepInfo> steps(records_.size());
    std::ranges::transform(records_, steps.begin(), &runtime::StepRecord::info);
    return steps;
  }

 private:
  friend class Execution;

  // Returns null if a value has no elements, which compilers refuse.
  std::unique_ptr<Invocation> InvocationFor(const ir::Bindings& bind) const {
    Ints extents;
    for (const Subgraph::Value& value : subgraph_.values)
      std::ranges::copy(bind(value.shape), std::back_inserter(extents));
    if (std::ranges::count(extents, 0) > 0) return nullptr;
    // A slice's start, say, can differ between runs whose values have the same extents.
    const Ints key(bind.symbol_values().begin(), bind.symbol_values().end());
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(recent_, key, &Entry::first);
    if (found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
    } else {
      recent_.emplace_front(key, vendor_.Compile(subgraph_, bind));
      if (recent_.size() > kShapesKept) recent_.pop_back();
    }
    return recent_.front().second->Start();
  }

  void RunNaively(const runtime::Request& request) const {
    std::vector<Tensor> values(subgraph_.values.size());
    std::ranges::transform(subgraph_.values, values.begin(), &Subgraph::Value::constant);
    for (size_t i = 0; i < request.inputs.size(); ++i)
      values[subgraph_.inputs[i]] = *request.inputs[i];
    for (size_t i = 0; i < naive_.size(); ++i) {
      const Subgraph::Node& node = subgraph_.nodes[i];
      std::vector<Tensor> operands(node.inputs.size());
      std::ranges::transform(node.inputs, operands.begin(),
                             [&](int value) { return values[value]; });
      values[node.output] = naive_[i].Run(operands, request.bindings)[0];
    }
    for (size_t i = 0; i < request.outputs.size(); ++i)
      values[subgraph_.outputs[i]].CopyTo(request.outputs[i]->raw());
  }

  using Entry = std::pair<Ints, std::unique_ptr<Compiled>>;

  Vendor& vendor_;
  Subgraph subgraph_;
  std::vector<runtime::StepRecord> records_;
  std::vector<reference::Computation> naive_;
  mutable std::mutex mutex_;
  mutable std::list<Entry> recent_;  // The most recently used comes first.
};

class Execution final : public runtime::Execution {
 public:
  explicit Execution(const Executable& executable) : executable_(executable) {}

  void Run(const runtime::Request& request) override {
    const Subgraph& subgraph = executable_.subgraph_;
    if (request.extents_changed || !invocation_)
      invocation_ = executable_.InvocationFor(request.bindings);
    for (size_t i = 0; i < request.outputs.size(); ++i) {
      const ir::Type& type = subgraph.values[subgraph.outputs[i]];
      request.outputs[i]->Reset(type.dtype, request.bindings(type.shape));
    }
    const Stopwatch stopwatch;
    invocation_ ? invocation_->Run(request.inputs, request.outputs)
                : executable_.RunNaively(request);
    if (request.profile == nullptr) return;
    // The compiler fuses as it likes, so all of the time goes to the first step.
    double seconds = stopwatch.Seconds();
    for (const runtime::StepRecord& record : executable_.records_)
      request.profile->push_back(record.Profile(request.bindings, std::exchange(seconds, 0)));
  }

  size_t ReleaseMemory() override {
    invocation_ = nullptr;
    return 0;  // Only the vendor knows how much that freed.
  }

 private:
  const Executable& executable_;
  std::unique_ptr<Invocation> invocation_;
};

std::unique_ptr<runtime::Execution> Executable::Start(runtime::Workspaces&) const {
  return std::make_unique<Execution>(*this);
}

class Backend final : public runtime::Backend {
 public:
  bool Takes(const ir::Node& node) const override {
    const auto is_float = [](const ir::Value* value) { return value->dtype == DType::kFloat32; };
    return NestedOf(node.op) == nullptr && node.outputs.size() == 1 && is_float(node.output()) &&
           std::ranges::all_of(node.inputs, is_float) && vendor_->Takes(node);
  }

  std::unique_ptr<runtime::Executable> Compile(const runtime::Partition& partition) const override {
    return std::make_unique<Executable>(partition, *vendor_);
  }

 private:
  std::unique_ptr<Vendor> vendor_ = OpenVendor();
};

class Module final : public runtime::DeviceModule {
 public:
  void Open(int) const override { OpenVendor(); }
  std::unique_ptr<runtime::Backend> MakeBackend(const Options&) const override {
    return std::make_unique<Backend>();
  }
};

}  // namespace
}  // namespace skiff::npu

const skiff::runtime::DeviceModule* SkiffModule(std::string_view version) {
  return skiff::runtime::ModuleForVersion<skiff::npu::Module>(version, SKIFF_VERSION);
}
