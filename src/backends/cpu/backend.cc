// Chooses each node's kernel.
#include "backends/cpu/backend.h"

#include <algorithm>

#include "backends/cpu/exec/executable.h"
#include "backends/cpu/exec/int8_storage.h"
#include "backends/cpu/gemm/quantized.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/lookup.h"
#include "backends/cpu/ops/operations.h"
#include "reference/evaluate.h"
#include "runtime/layout.h"

namespace skiff::cpu {
namespace {

using runtime::Access;

struct Choice {
  std::unique_ptr<Kernel> (*make)(Source&) = MakeFallback;
  runtime::Needs needs;
};

std::unique_ptr<Kernel> MakeConv(Source& source) {
  std::unique_ptr<Kernel> kernel;
  if (!source.IsInt8() && !IsStem(source.node)) kernel = TryWinograd(source);
  if (!kernel) kernel = TryDirect(source);
  return kernel ? std::move(kernel) : MakeLinear(source);
}

bool HasWeights(const ir::Node& node) {
  return node.inputs[1]->is_constant && ir::Volume(node.inputs[1]->shape) != 0;
}

bool IsSampling(const ir::Node& node) {
  if (const auto* pad = node.As<ir::Pad>()) {
    return (pad->mode != ir::Pad::Mode::kConstant || pad->value == 0) && pad->before[0] == 0 &&
           pad->after[0] == 0 && pad->before[3] == 0 && pad->after[3] == 0;
  }
  return node.As<ir::Pool>() != nullptr || node.As<ir::AdaptivePool>() != nullptr ||
         node.As<ir::Resize>() != nullptr;
}

Choice Choose(const ir::Node& node) {
  constexpr runtime::Needs kRows{Access::kRows, Access::kLastAxis, Access::kRows};
  constexpr runtime::Needs kStrided{Access::kLastAxis, Access::kLastAxis, Access::kRows};
  if (node.inputs.empty() || node.inputs[0]->dtype != DType::kFloat32) return {};
  const int rank = node.output()->rank();
  if (const auto* conv = node.As<ir::Conv>(); conv != nullptr && HasWeights(node) && rank <= 5) {
    const ir::Shape& weights = node.inputs[1]->shape;
    const bool is_depthwise =
        rank <= 4 && conv->groups > 1 && weights[0] == conv->groups && weights[1] == 1;
    if (IsStem(node)) return {MakeConv, {Access::kAny, Access::kLastAxis, Access::kRows}};
    return {is_depthwise ? MakeDepthwise : MakeConv, kRows};
  }
  if (node.As<ir::MatMul>() != nullptr) {
    return HasWeights(node) && node.inputs[1]->rank() == 2 ? Choice{MakeLinear, kRows}
                                                           : Choice{MakeBatchedProduct, kStrided};
  }
  if (node.As<ir::Attention>() != nullptr) return {MakeAttention, kStrided};
  const auto* elementwise = node.As<ir::Elementwise>();
  const auto* softmax = node.As<ir::Softmax>();
  if ((elementwise != nullptr && IsFusable(elementwise->function.fn)) ||
      (softmax != nullptr && softmax->axis == rank - 1) || node.As<ir::LayerNorm>() != nullptr) {
    return {MakeMap, kStrided};
  }
  if (const auto* reduce = node.As<ir::Reduce>()) {
    using enum ir::Reduce::Kind;
    const bool are_neighbours =
        reduce->axes.back() - reduce->axes.front() + 1 == std::ssize(reduce->axes);
    if (are_neighbours && (reduce->kind == kSum || reduce->kind == kMean || reduce->kind == kMax))
      return {MakeReduce};
  }
  if (const auto* top = node.As<ir::TopK>(); top != nullptr && top->k == 1) return {MakeArgBest};
  if (rank == 4 && IsSampling(node)) return {MakeSampling, kRows};
  if (rank == 4 && node.As<ir::DepthToSpace>() != nullptr) return {MakeDepthToSpace, kRows};
  return {};
}

Quantization FindQuantization(const runtime::Partition& partition) {
  const auto is_one_of = [](auto... makers) {
    return [=](const ir::Node& node) { return ((Choose(node).make == makers) || ...); };
  };
  return {partition, is_one_of(MakeConv, MakeLinear),
          is_one_of(MakeConv, MakeLinear, MakeDepthwise, MakeBatchedProduct, MakeMap)};
}

// Of its first input.
DType PreferredType(const ir::Node& node, const Quantization& quantization) {
  if (const QuantizedLayer* layer = quantization.LayerOf(node)) {
    const bool can =
        node.As<ir::MatMul>() != nullptr || IsPointwise(node) || DirectReadsBytes(node);
    if (layer->is_int8 && can) return kernels::kByteZero == 0 ? DType::kInt8 : DType::kUInt8;
  } else if (Choose(node).make == MakeDepthwise && DepthwiseReadsBytes(node) &&
             Int8RoundingOf(node.inputs[0]->producer)) {
    return DType::kInt8;
  }
  return DType::kFloat32;
}

class Backend final : public runtime::Backend {
 public:
  Backend(int threads, Precision precision) : threads_(threads), precision_(precision) {
    ThisHost();
  }

  bool Takes(const ir::Node&) const override { return true; }

  std::unique_ptr<runtime::Executable> Compile(const runtime::Partition& partition) const override {
    const Quantization quantization = FindQuantization(partition);
    runtime::Layout layout = LayOut(partition, [&](const ir::Node& node) {
      return quantization.SkipsWhole(node) ? runtime::Needs{.is_skipped = true}
                                           : Choose(node).needs;
    });
    MergeLookups(layout);
    Program program{.threads = threads_, .constants = std::vector<Tensor>(layout.storages.size())};
    ByteStorages bytes(layout,
                       [&](const ir::Node& node) { return PreferredType(node, quantization); });
    for (runtime::Operation& operation : layout.operations) {
      const ir::Node& node = *operation.node;
      Source source{node, precision_, *store_, quantization.LayerOf(node),
                    quantization.SkipsRounding(node)};
      source.reads_bytes = !operation.is_copy && node.arity > 0 &&
                           operation.inputs[0].dtype != node.inputs[0]->dtype;
      source.wanted_type = bytes.WantedOf(operation);
      const Choice choice = Choose(node);
      const int terms = LookupTerms(operation);
      std::unique_ptr<Kernel> kernel = operation.is_copy ? MakeCopy()
                                       : terms > 0       ? MakeLookup(source, terms)
                                                         : choice.make(source);
      if (source.writes_bytes) {
        bytes.Convert(operation);
        kernel->name += " to bytes";
      }
      for (size_t i = 0; i < operation.inputs.size(); ++i) {
        const int storage = operation.inputs[i].storage;
        const ir::Value* constant = layout.storages[storage].constant;
        const bool is_read =
            constant != nullptr && (operation.is_copy || terms > 0 || !source.is_packed[i]);
        if (is_read && !program.constants[storage].defined())
          program.constants[storage] = reference::Evaluate(constant);
      }
      // The others broadcast for themselves.
      const bool may_repeat = !operation.is_copy && choice.make != MakeFallback &&
                              node.As<ir::Elementwise>() == nullptr &&
                              node.shape_before_epilogue != node.output()->shape;
      runtime::StepRecord record = RecordOf(operation, "cpu", kernel->name);
      program.steps.push_back(
          {std::move(kernel), std::move(operation.inputs), std::move(operation.outputs), node.arity,
           may_repeat ? node.shape_before_epilogue : ir::Shape(), std::move(record)});
    }
    program.storages = std::move(layout.storages);
    return MakeExecutable(std::move(program));
  }

 private:
  int threads_;
  Precision precision_;
  std::unique_ptr<WeightStore> store_ =
      std::make_unique<WeightStore>();  // For all its executables.
};

}  // namespace

std::unique_ptr<runtime::Backend> MakeBackend(int threads, Precision precision) {
  return std::make_unique<Backend>(threads, precision);
}

}  // namespace skiff::cpu
