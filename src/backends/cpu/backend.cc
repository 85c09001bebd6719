// Compiles a partition for the CPU: chooses each node's kernel, lays out the tensors for those
// kernels, and hands the resulting steps to exec/executable.h.
#include "backends/cpu/backend.h"

#include <algorithm>

#include "backends/cpu/exec/bf16_storage.h"
#include "backends/cpu/exec/executable.h"
#include "backends/cpu/host.h"
#include "backends/cpu/int8/operations.h"
#include "backends/cpu/int8/plan.h"
#include "backends/cpu/int8/storage.h"
#include "backends/cpu/ops/lookup.h"
#include "backends/cpu/ops/operations.h"
#include "ir/depthwise.h"
#include "runtime/layout.h"

namespace skiff::cpu {
namespace {

using runtime::Access;

// Each has a factory in ops/operations.h.
enum class KernelKind {
  kFallback,
  kConv,
  kComputedConv,
  kDepthwise,
  kLinear,
  kBatchedGemm,
  kAttention,
  kMap,
  kIndexMap,
  kGather,
  kReduce,
  kArgmax,
  kBestClass,
  kSampling,
  kPoints,
  kNms,
  kRegions,
  kDepthToSpace,
};

struct Choice {
  KernelKind kind = KernelKind::kFallback;
  runtime::Needs needs;  // The strides that the kernel accepts.
};

std::unique_ptr<Kernel> MakeConv(const Source& source) {
  std::unique_ptr<Kernel> kernel;
  if (!IsStem(source.node)) kernel = TryWinograd(source);
  if (!kernel) kernel = TryDirect(source);
  return kernel ? std::move(kernel) : MakeLinear(source);
}

bool HasWeights(const ir::Node& node) {
  return node.inputs[1]->is_constant && ir::Volume(node.inputs[1]->shape) != 0;
}

// Whether ops/sampling.cc can run the node. It pads only the spatial axes, and never with a
// constant other than zero.
bool IsSampling(const ir::Node& node) {
  if (const auto* pad = node.As<ir::Pad>()) {
    return (pad->mode != ir::Pad::Mode::kConstant || pad->value == 0) && pad->before[0] == 0 &&
           pad->after[0] == 0 && pad->before.back() == 0 && pad->after.back() == 0;
  }
  return node.As<ir::Pool>() != nullptr || node.As<ir::AdaptivePool>() != nullptr ||
         node.As<ir::Resize>() != nullptr;
}

Choice Choose(const ir::Node& node) {
  using enum KernelKind;
  constexpr runtime::Needs kRows{Access::kRows, Access::kLastAxis, Access::kRows};
  constexpr runtime::Needs kStrided{Access::kLastAxis, Access::kLastAxis, Access::kRows};
  if (IsIndexMap(node)) return {kIndexMap, {Access::kLastAxis}};
  if (node.As<ir::Gather>() != nullptr) return {kGather};
  if (node.inputs.empty() || node.inputs[0]->dtype != DType::kFloat32) return {};
  const int rank = node.output()->rank();
  if (const auto* conv = node.As<ir::Conv>(); conv != nullptr && HasWeights(node) && rank <= 5) {
    const bool is_depthwise = rank <= 4 && ir::IsDepthwise(*conv, node);
    if (IsStem(node)) return {kConv, {Access::kAny, Access::kLastAxis, Access::kRows}};
    return {is_depthwise ? kDepthwise : kConv, kRows};
  }
  if (node.As<ir::Conv>() != nullptr && !node.inputs[1]->is_constant && rank <= 5)
    return {kComputedConv, {Access::kDense, Access::kLastAxis, Access::kRows}};
  if (node.As<ir::MatMul>() != nullptr) {
    return HasWeights(node) && node.inputs[1]->rank() == 2 ? Choice{kLinear, kRows}
                                                           : Choice{kBatchedGemm, kStrided};
  }
  if (node.As<ir::Attention>() != nullptr) return {kAttention, kStrided};
  const auto* elementwise = node.As<ir::Elementwise>();
  const auto* softmax = node.As<ir::Softmax>();
  if ((elementwise != nullptr && IsFusable(elementwise->function.fn)) ||
      (softmax != nullptr && softmax->axis == rank - 1) || node.As<ir::LayerNorm>() != nullptr) {
    return {kMap, kStrided};
  }
  if (const auto* reduce = node.As<ir::Reduce>()) {
    using enum ir::Reduce::Kind;
    const bool are_neighbours =
        reduce->axes.back() - reduce->axes.front() + 1 == std::ssize(reduce->axes);
    if (are_neighbours && (reduce->kind == kSum || reduce->kind == kMean || reduce->kind == kMax))
      return {kReduce};
  }
  if (const auto* top = node.As<ir::TopK>(); top != nullptr && top->k == 1) return {kArgmax};
  if (node.As<ir::BestClass>() != nullptr) return {kBestClass};
  if (rank >= 3 && rank <= 5 && IsSampling(node)) return {kSampling, kRows};
  if (node.As<ir::SamplePoints>() != nullptr) return {kPoints, kStrided};
  if (node.As<ir::Nms>() != nullptr && node.inputs[0]->shape.back() == 4) return {kNms};
  if (node.As<ir::MatrixNms>() != nullptr) return {kNms};
  if (node.As<ir::RegionPool>() != nullptr) return {kRegions};
  if (rank == 4 && node.As<ir::DepthToSpace>() != nullptr) return {kDepthToSpace, kRows};
  return {};
}

// Returns null unless the operation multiplies in int8, or has a kernel of its own for int8
// tensors.
std::unique_ptr<Kernel> TryInt8(const runtime::Operation& operation, const Source& source,
                                const QuantizationPlan& plan) {
  const ir::Node& node = source.node;
  const KernelKind kind = Choose(node).kind;
  if (RunsInInt8(node)) {
    return kind == KernelKind::kDepthwise ? MakeInt8Depthwise(source, plan.InputOf(node))
                                          : MakeInt8Linear(source, plan.InputOf(node));
  }
  if (!HasInt8Operand(operation)) return nullptr;
  if (kind == KernelKind::kMap) return MakeInt8Map(source);
  return kind == KernelKind::kReduce ? MakeInt8Reduce(source) : nullptr;
}

std::unique_ptr<Kernel> MakeKernelFor(const runtime::Operation& operation, const Source& source,
                                      const QuantizationPlan& plan) {
  using enum KernelKind;
  if (operation.is_copy) return MakeCopy();
  if (const int terms = LookupTerms(operation); terms > 0) return MakeLookup(source, terms);
  if (std::unique_ptr<Kernel> kernel = TryInt8(operation, source, plan)) return kernel;
  switch (Choose(source.node).kind) {
    case kConv:
      return MakeConv(source);
    case kComputedConv:
      return MakeComputedConv(source);
    case kDepthwise:
      return MakeDepthwise(source);
    case kLinear:
      return MakeLinear(source);
    case kBatchedGemm:
      return MakeBatchedGemm(source);
    case kAttention:
      return MakeAttention(source);
    case kMap:
      return MakeMap(source);
    case kIndexMap:
      return MakeIndexMap(source);
    case kGather:
      return MakeGather(source);
    case kReduce:
      return MakeReduce(source);
    case kArgmax:
      return MakeArgmax(source);
    case kBestClass:
      return MakeBestClass(source);
    case kSampling:
      return MakeSampling(source);
    case kPoints:
      return MakePoints(source);
    case kNms:
      return MakeNms(source);
    case kRegions:
      return MakeRegions(source);
    case kDepthToSpace:
      return MakeDepthToSpace(source);
    case kFallback:
      break;
  }
  return MakeFallback(source);
}

// These kernels are built on exec/epilogue.h, which can leave out a final fake quantisation.
bool CanDeferQuantization(const ir::Node& node) {
  using enum KernelKind;
  const KernelKind kind = Choose(node).kind;
  return kind == kConv || kind == kLinear || kind == kDepthwise || kind == kBatchedGemm ||
         kind == kMap;
}

// Evaluates the operation's constant inputs, except those of which the kernel has its own copy.
void EvaluateConstants(const runtime::Operation& operation, const Kernel& kernel,
                       const runtime::Layout& layout, WeightStore& store,
                       std::vector<Tensor>& constants) {
  for (int i = 0; i < std::ssize(operation.inputs); ++i) {
    const int storage = operation.inputs[i].storage;
    const ir::Value* constant = layout.storages[storage].constant;
    const bool is_packed = std::ranges::count(kernel.packed_inputs, i) > 0;
    if (constant != nullptr && !is_packed && !constants[storage].defined())
      constants[storage] = store.Keep(constant);
  }
}

// Whether the epilogue may broadcast the kernel's result, so that the kernel must run once for each
// copy of it. Elementwise and reference kernels broadcast for themselves.
bool MayRepeat(const runtime::Operation& operation) {
  const ir::Node& node = *operation.node;
  return !operation.is_copy && Choose(node).kind != KernelKind::kFallback &&
         node.As<ir::Elementwise>() == nullptr &&
         node.shape_before_epilogue != node.output()->shape;
}

// Listings tell if a result is stored in fewer bits than a float.
std::string StepName(const runtime::Operation& operation, const Kernel& kernel) {
  const ir::Node& node = *operation.node;
  const bool writes_bf16 = operation.outputs[0].dtype == DType::kBFloat16 && kernel.bf16.result;
  if (!writes_bf16 && !WritesInt8(operation)) return kernel.name;
  return Format("{} to {}", kernel.name.empty() ? NameOf(node.op) : kernel.name,
                writes_bf16 ? "bf16" : "bytes");
}

class Backend final : public runtime::Backend {
 public:
  Backend(int threads, Precision precision) : threads_(threads), precision_(precision) {
    ThisHost();  // Reports a bad SKIFF_ISA before anything is compiled.
  }

  bool Takes(const ir::Node& node) const override { return NestedOf(node.op) == nullptr; }

  std::unique_ptr<runtime::Executable> Compile(const runtime::Partition& partition) const override {
    const QuantizationPlan plan(partition, CanDeferQuantization);
    runtime::Layout layout = LayOut(partition, [&](const ir::Node& node) {
      return plan.SkipsNode(node) ? runtime::Needs{.is_skipped = true} : Choose(node).needs;
    });
    MergeLookups(layout);
    StoreInInt8(layout);
    Program program{.threads = threads_, .constants = std::vector<Tensor>(layout.storages.size())};
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const runtime::Operation& operation : layout.operations) {
      Source source{.node = *operation.node,
                    .precision = precision_,
                    .store = *store_,
                    .defers_quantization = plan.DefersQuantization(*operation.node)};
      for (const runtime::View& input : operation.inputs) source.input_types.push_back(input.dtype);
      Kernel& kernel = *kernels.emplace_back(MakeKernelFor(operation, source, plan));
      EvaluateConstants(operation, kernel, layout, *store_, program.constants);
    }
    StoreInBf16(layout, kernels);
    for (runtime::Operation& operation : layout.operations) {
      const ir::Node& node = *operation.node;
      std::unique_ptr<Kernel>& kernel = kernels[program.steps.size()];
      runtime::StepRecord record = RecordOf(operation, "cpu", StepName(operation, *kernel));
      ir::Shape repeated = MayRepeat(operation) ? node.shape_before_epilogue : ir::Shape();
      program.steps.push_back({std::move(kernel), std::move(operation.inputs),
                               std::move(operation.outputs), node.arity, std::move(repeated),
                               std::move(record)});
    }
    store_->WaitUntilFilled();
    program.storages = std::move(layout.storages);
    return MakeExecutable(std::move(program));
  }

 private:
  int threads_;
  Precision precision_;
  // All the executables of this back end keep their packed weights here.
  std::unique_ptr<WeightStore> store_ = std::make_unique<WeightStore>(threads_);
};

}  // namespace

std::unique_ptr<runtime::Backend> MakeBackend(int threads, Precision precision) {
  return std::make_unique<Backend>(threads, precision);
}

}  // namespace skiff::cpu
