// Implements OpRegistry. An operator, or an engine's sub-block, runs as a small model that is put
// together in memory.
#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "base/os/path.h"
#include "paddle/fluid/framework/block_desc.h"
#include "paddle/fluid/framework/op_registry.h"
#include "serialize.h"
#include "skiff/skiff.h"

namespace paddle::framework {
namespace {

using Names = std::vector<std::string>;

Names AllNames(const VariableNameMap& slots) {
  Names names;
  for (const auto& slot : slots) names.insert(names.end(), slot.second.begin(), slot.second.end());
  return names;
}

template <typename T>
T AttributeOr(const OpDesc& desc, const std::string& name, const T& otherwise) {
  const T* value = desc.HasAttr(name) ? std::get_if<T>(&desc.GetAttr(name)) : nullptr;
  return value != nullptr ? *value : otherwise;
}

const skiff::Tensor& Read(const Scope& scope, const std::string& name) {
  const Variable* variable = scope.FindVar(name);
  if (variable == nullptr || !variable->Get<LoDTensor>().initialized())
    throw skiff::Error("the scope has no tensor '" + name + "'");
  return variable->Get<LoDTensor>().native();
}

struct Fragment {
  std::deque<proto::OpDesc> ops;
  Names inputs;  // Whatever else the operators read is a weight.
  Names outputs;
  skiff::Precision precision = skiff::Precision::kFp32;
  // If this is set, the fragment is calibrated. An empty folder keeps the table in memory.
  std::optional<std::filesystem::path> table_folder = {};
  bool keeps_weights = false;  // If set, the weights are read only at the first run.
};

// Returns the names of the weights, sorted as in a weight file.
std::set<std::string> WeightsOf(const Fragment& fragment) {
  std::set<std::string> known(fragment.inputs.begin(), fragment.inputs.end());
  std::set<std::string> weights;
  for (const proto::OpDesc& op : fragment.ops) {
    for (const std::string& name : AllNames(op.inputs)) {
      if (!known.contains(name)) weights.insert(name);
    }
    for (const std::string& name : AllNames(op.outputs)) known.insert(name);
  }
  return weights;
}

// Returns the bytes of a program and of its weights.
std::pair<std::string, std::string> Serialize(const Fragment& fragment, const Scope& scope) {
  proto::ProgramDesc program;
  proto::BlockDesc& block = *program.add_blocks();
  const auto declare = [&](const std::string& name, bool persistable) {
    const skiff::Tensor& tensor = Read(scope, name);
    *block.add_vars() = {name, proto::VarType::LOD_TENSOR, TypeCodeOf(tensor.dtype()),
                         tensor.shape(), persistable};
  };
  std::string weights;
  for (const std::string& name : WeightsOf(fragment)) {
    declare(name, true);
    AppendRecord(Read(scope, name), weights);
  }
  for (int column = 0; const std::string& name : fragment.inputs) {
    declare(name, false);
    *block.add_ops() = {"feed", {}, {{"Out", {name}}}, {{"col", column++}}};
  }
  for (const proto::OpDesc& op : fragment.ops) *block.add_ops() = op;
  for (int column = 0; const std::string& name : fragment.outputs)
    *block.add_ops() = {"fetch", {{"X", {name}}}, {}, {{"col", column++}}};
  return {program.SerializeAsString(), std::move(weights)};
}

class Operator final : public OperatorBase {
 public:
  explicit Operator(Fragment fragment) : fragment_(std::move(fragment)) {}

  void Run(const Scope& scope, const platform::Place& place) override {
    const int gpu = place.GetDeviceId();
    if (!session_ || gpu != gpu_ || !fragment_.keeps_weights) Compile(scope, gpu);
    std::vector<skiff::Tensor> inputs;
    inputs.reserve(fragment_.inputs.size());
    for (const std::string& name : fragment_.inputs) inputs.push_back(Read(scope, name));
    const std::vector<skiff::Tensor>& outputs = session_->Run(inputs);
    if (calibration_) calibration_->Observe(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = fragment_.outputs[i];
      Variable* variable = scope.FindVar(name);
      *(variable != nullptr ? variable : scope.Var(name))->GetMutable<LoDTensor>() =
          LoDTensor(outputs[i]);
    }
  }

 private:
  void Compile(const Scope& scope, int gpu) {
    const auto [program, weights] = Serialize(fragment_, scope);
    const skiff::Options options = {.device = gpu < 0 ? skiff::Device::kCpu : skiff::Device::kCuda,
                                    .precision = fragment_.precision,
                                    .gpu = std::max(gpu, 0)};
    if (fragment_.table_folder)
      calibration_ =
          skiff::Calibration::FromMemory(program, weights, *fragment_.table_folder, options);
    session_.emplace(
        calibration_ ? calibration_->model() : skiff::Model::FromMemory(program, weights, options),
        skiff::SessionOptions{.outputs_on_gpu = true});
    gpu_ = gpu;
  }

  Fragment fragment_;
  std::optional<skiff::Calibration> calibration_;
  std::optional<skiff::Session> session_;
  int gpu_ = -1;
};

Fragment EngineFragment(const OpDesc& desc) {
  if (desc.SubBlock() == nullptr) throw skiff::Error("tensorrt_engine needs a sub_block");
  const bool int8 = AttributeOr(desc, "enable_int8", false);
  const bool half = int8 || AttributeOr(desc, "enable_fp16", false);
  Fragment fragment = {desc.SubBlock()->Proto()->ops(), desc.Input("Xs"), desc.Output("Ys"),
                       half ? skiff::Precision::kHalf : skiff::Precision::kFp32};
  fragment.keeps_weights = true;
  // Without calibration, the scales are those of the block's own operators.
  if (int8 && AttributeOr(desc, "use_calib_mode", false))
    fragment.table_folder =
        skiff::os::ToPath(AttributeOr(desc, "model_opt_cache_dir", std::string()));
  for (const std::string& name : AttributeOr(desc, "parameters", Names()))
    std::erase(fragment.inputs, name);
  return fragment;
}

// Only the usual data slots become inputs. The other operands are taken as weights, since some must
// be constants, such as a convolution's filter.
Fragment SingleFragment(const proto::OpDesc& op) {
  Fragment fragment = {{op}};
  const auto names_in = [](const VariableNameMap& slots,
                           std::initializer_list<const char*> wanted) {
    std::set<std::string> names;
    for (const char* slot : wanted) {
      if (slots.contains(slot)) names.insert(slots.at(slot).begin(), slots.at(slot).end());
    }
    return Names(names.begin(), names.end());
  };
  fragment.inputs = names_in(op.inputs, {"X", "Input", "Ids"});
  fragment.outputs = names_in(op.outputs, {"Out", "Output", "Y", "Indices"});
  if (fragment.outputs.empty()) fragment.outputs = AllNames(op.outputs);
  return fragment;
}

}  // namespace

std::unique_ptr<OperatorBase> OpRegistry::CreateOp(const OpDesc& desc) {
  return std::make_unique<Operator>(
      desc.Type() == "tensorrt_engine" ? EngineFragment(desc) : SingleFragment(*desc.Proto()));
}

}  // namespace paddle::framework
