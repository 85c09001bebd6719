// Turns the definition of PD_BUILD_OP into a native operator.
#include "custom_ops.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "paddle/extension/build_op.h"
#include "skiff/error.h"

namespace paddle::detail {
namespace {

thread_local skiff::CustomCall* running_call = nullptr;

// Other libraries' static objects register, so this is made on first use.
struct Registry {
  static Registry& Get() {
    static Registry registry;
    return registry;
  }
  std::mutex mutex;
  skiff::CustomOps ops;
};

// A program does not always say what an empty list is a list of.
bool IsEmptyList(const skiff::Attribute& attribute) {
  return attribute == skiff::Attribute(std::vector<int64_t>()) ||
         attribute == skiff::Attribute(std::vector<double>()) ||
         attribute == skiff::Attribute(std::vector<std::string>());
}

class Arguments final : public KernelArguments {
 public:
  Arguments(const OpDefinition& op, skiff::CustomCall& call)
      : op_(op), call_(call), outer_(std::exchange(running_call, &call)) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() { running_call = outer_; }

  void Run() {
    auto input = call_.inputs.begin();
    for (size_t slot = 0; slot < op_.inputs.size(); ++slot) {
      std::vector<Tensor>& tensors = inputs_.emplace_back();
      // Others may still need the input's own memory, so a kernel in place works on a copy.
      const bool is_written = op_.in_place.contains(op_.inputs[slot]);
      for (size_t i = 0; i < call_.input_counts.at(slot); ++i, ++input)
        tensors.push_back(is_written ? CopyOf(*input) : Tensor(*input, true));
    }
    op_.kernel(*this);
    call_.outputs.clear();
    size_t next = 0;
    for (size_t slot = 0; slot < op_.outputs.size(); ++slot) {
      if (const std::vector<Tensor>* written = WrittenInPlace(op_.outputs[slot])) {
        for (const Tensor& result : *written) AddOutput(result);
        continue;
      }
      for (size_t i = 0; i < call_.output_counts.at(slot) && next < results_.size(); ++i)
        AddOutput(results_[next++]);
    }
  }

  std::vector<Tensor>& NextTensors() override {
    if (next_input_ == inputs_.size())
      throw skiff::Error("the kernel takes more tensors than Inputs names");
    return inputs_[next_input_++];
  }

  Tensor& NextTensor() override {
    std::vector<Tensor>& slot = NextTensors();
    if (slot.size() == 1) return slot[0];
    throw skiff::Error("the kernel takes one tensor for '" + op_.inputs[next_input_ - 1] +
                       "', but the program gives " + std::to_string(slot.size()));
  }

  Tensor* NextResult() override { return &results_.emplace_back(); }
  void SetResults(const std::vector<Tensor>& results) override {
    results_.assign(results.begin(), results.end());
  }

  std::vector<int64_t> NextIntegers(bool is_scalar) override {
    return NextNumbers<int64_t>(is_scalar);
  }
  std::vector<double> NextReals(bool is_scalar) override { return NextNumbers<double>(is_scalar); }
  std::string NextText() override {
    const auto& [name, attribute] = NextAttribute();
    if (const auto* text = std::get_if<std::string>(&attribute)) return *text;
    throw skiff::Error("the attribute '" + name + "' is not text");
  }
  std::vector<std::string> NextTexts() override {
    const auto& [name, attribute] = NextAttribute();
    if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) return *texts;
    if (IsEmptyList(attribute)) return {};
    throw skiff::Error("the attribute '" + name + "' is not a list of strings");
  }

 private:
  Tensor CopyOf(const skiff::Tensor& input) const {
    const Tensor original(input, true);
    return original.copy_to(original.place());
  }

  const std::vector<Tensor>* WrittenInPlace(const std::string& output) const {
    for (size_t slot = 0; slot < inputs_.size(); ++slot) {
      const auto found = op_.in_place.find(op_.inputs[slot]);
      if (found != op_.in_place.end() && found->second == output) return &inputs_[slot];
    }
    return nullptr;
  }

  void AddOutput(const Tensor& result) const {
    call_.outputs.push_back(!result.initialized()  ? skiff::Tensor()
                            : result.is_borrowed() ? result.copy_to(result.place()).native()
                                                   : result.native());
  }

  const std::pair<const std::string, skiff::Attribute>& NextAttribute() {
    if (next_attribute_ == op_.attributes.size())
      throw skiff::Error("the kernel takes more attributes than Attrs names");
    const std::string& text = op_.attributes[next_attribute_++];
    const size_t first = std::min(text.find_first_not_of(' '), text.size());
    const std::string name = text.substr(first, text.find_first_of(" :", first) - first);
    const auto found = call_.attributes.find(name);
    if (found == call_.attributes.end())
      throw skiff::Error("the program does not give the attribute '" + name + "'");
    return *found;
  }

  template <typename T>
  std::vector<T> NextNumbers(bool is_scalar) {
    const auto& entry = NextAttribute();
    if (!is_scalar && IsEmptyList(entry.second)) return {};
    const auto convert = [&]<typename Stored>(const Stored& stored) -> std::vector<T> {
      if constexpr (std::is_arithmetic_v<Stored>) {
        if constexpr (std::is_floating_point_v<T> || std::is_integral_v<Stored>)
          return {static_cast<T>(stored)};
      } else if constexpr (std::is_same_v<Stored, std::vector<int64_t>> ||
                           std::is_same_v<Stored, std::vector<T>>) {
        if (!is_scalar) return {stored.begin(), stored.end()};
      }
      throw skiff::Error("the attribute '" + entry.first + "' is not of the kernel's type");
    };
    return std::visit(convert, entry.second);
  }

  const OpDefinition& op_;
  skiff::CustomCall& call_;
  skiff::CustomCall* outer_;  // A kernel may itself run a model.
  std::vector<std::vector<Tensor>> inputs_;
  std::deque<Tensor> results_;
  size_t next_input_ = 0;
  size_t next_attribute_ = 0;
};

}  // namespace

std::shared_ptr<const skiff::CustomOp> Register(const OpDefinition& definition) {
  auto op = std::make_shared<skiff::CustomOp>(
      skiff::CustomOp{definition.name,
                      definition.inputs,
                      definition.outputs,
                      {definition.in_place.begin(), definition.in_place.end()}});
  if (definition.kernel)
    op->cpu = [definition](skiff::CustomCall& call) { Arguments(definition, call).Run(); };
  if (definition.has_cuda) op->cuda = op->cpu;
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  registry.ops.insert(registry.ops.begin(), op);
  return op;
}

skiff::CustomOps RegisteredOps() {
  Registry& registry = Registry::Get();
  const std::lock_guard lock(registry.mutex);
  return registry.ops;
}

skiff::CustomCall* RunningCall() { return running_call; }

}  // namespace paddle::detail
