// Finds chains, and launches each with as few kernels as its extents allow.
#include "backends/cuda/chains.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/gemm.h"
#include "backends/cuda/kernels/separable.h"
#include "backends/gpu/routines.h"
#include "backends/gpu/storage_types.h"
#include "ir/depthwise.h"

namespace skiff::cuda {
namespace {

using gpu::Bundle;
using runtime::Operation;
using runtime::View;

const ir::Conv* ConstantConvolutionOf(const Operation& operation) {
  const auto* conv = operation.is_copy ? nullptr : operation.node->As<ir::Conv>();
  return conv != nullptr && operation.node->inputs[1]->is_constant ? conv : nullptr;
}

bool IsPointwise(const Operation& operation) {
  const ir::Conv* conv = ConstantConvolutionOf(operation);
  return conv != nullptr && conv->groups == 1 && conv->window.size == Ints{1, 1} &&
         operation.inputs[1].shape[1].value() > kFirstChannels;
}

int64_t FiltersOf(const Operation& convolution) { return convolution.inputs[1].shape[0].value(); }
int64_t ChannelsOf(const Operation& convolution) { return convolution.inputs[1].shape[1].value(); }

std::optional<Quantizer> QuantizerOf(const Operation& operation) {
  return operation.is_copy ? std::nullopt : AsQuantizer(*operation.node);
}

class Joiner {
 public:
  Joiner(const runtime::Layout& layout, std::span<const DType> floats, const Queue& queue)
      : layout_(layout), floats_(floats), queue_(queue), readers_(layout.storages.size()) {
    for (const Operation& operation : layout.operations) {
      for (const View& input : operation.inputs) ++readers_[input.storage];
    }
  }

  // A quantisation moves up to the operation whose result it reads.
  void JoinQuantizations(std::vector<Bundle>& bundles) const {
    std::multimap<int, Bundle*> writers;
    for (Bundle& bundle : bundles) {
      if (!IsAlone(bundle)) continue;
      const Operation& operation = bundle.operation;
      if (QuantizerOf(operation)) {
        const auto [first, end] = writers.equal_range(operation.inputs[0].storage);
        const auto writer = std::find_if(first, end, [&](const auto& entry) {
          return IsAlone(*entry.second) &&
                 gpu::HaveSameElements(entry.second->operation.outputs[0], operation.inputs[0]);
        });
        if (writer != end) {
          Join(*writer->second, bundle);
          continue;
        }
      }
      if (!operation.is_copy && NestedOf(operation.node->op) == nullptr &&
          operation.outputs.size() == 1)
        writers.emplace(operation.outputs[0].storage, &bundle);
    }
    std::erase_if(bundles, [](const Bundle& bundle) { return bundle.members.empty(); });
  }

  std::vector<Bundle> JoinLayers(std::vector<Bundle> bundles) const {
    std::vector<Bundle> joined;
    for (size_t i = 0; i < bundles.size(); ++i) {
      Bundle& chain = bundles[i];
      const auto take = [&](auto links) {
        if (i + 1 == bundles.size() || !IsAlone(bundles[i + 1]) ||
            floats_[chain.members[0]] != floats_[bundles[i + 1].members[0]] ||
            !(this->*links)(layout_.operations[chain.members.back()], bundles[i + 1].operation)) {
          return false;
        }
        Join(chain, bundles[++i]);
        return true;
      };
      const int first = chain.members[0];
      if (IsAlone(chain) && !take(&Joiner::IsUpsampledResidual) && queue_.hopper &&
          IsNarrow(first) && !take(&Joiner::IsPooled) && !take(&Joiner::IsSeparable)) {
        if (take(&Joiner::IsAddend))
          joined.push_back({layout_.operations[first], {}, {first}, Bundle::Kind::kAddend});
        take(&Joiner::IsFollowed);
      }
      joined.push_back(std::move(chain));
    }
    return joined;
  }

 private:
  static bool IsAlone(const Bundle& bundle) {
    return bundle.members.size() == 1 && bundle.routines.empty();
  }

  void Join(Bundle& chain, Bundle& next) const {
    chain.kind = Bundle::Kind::kChain;
    chain.members.push_back(std::exchange(next.members, {}).front());
    Operation& all = chain.operation;
    all.inputs.clear();
    all.outputs.clear();
    for (const int member : chain.members) {
      const Operation& operation = layout_.operations[member];
      const size_t first = all.inputs.size();
      all.inputs.insert(all.inputs.end(), operation.inputs.begin(), operation.inputs.end());
      all.outputs.push_back(operation.outputs[0]);
      // Packed weights must not be uploaded again, so another operand stands in for them.
      if (PacksWeights(*operation.node)) all.inputs[first + 1] = operation.inputs[0];
    }
  }

  // Whether a layer multiplies halves or int8, as the kernels for chains do.
  bool IsNarrow(int index) const {
    return floats_[index] == DType::kFloat16 || gpu::IntegerTypeOf(*layout_.operations[index].node);
  }

  // Whether the result need not be stored, if its reader runs in the same kernel.
  bool HasOneReader(const Operation& operation) const {
    const int storage = operation.outputs[0].storage;
    return readers_[storage] == 1 &&
           layout_.storages[storage].kind == runtime::Storage::Kind::kArena;
  }

  bool IsPooled(const Operation& layer, const Operation& next) const {
    const auto* pool = next.is_copy ? nullptr : next.node->As<ir::Pool>();
    return pool != nullptr && pool->kind == ir::Pool::Kind::kMax && next.node->epilogue.empty() &&
           ConstantConvolutionOf(layer) != nullptr && IsFirstLayer(*layer.node, queue_) &&
           next.inputs[0] == layer.outputs[0] && HasOneReader(layer);
  }

  bool IsSeparable(const Operation& layer, const Operation& next) const {
    const ir::Conv* conv = ConstantConvolutionOf(layer);
    return conv != nullptr && ir::IsDepthwise(*conv, *layer.node) &&
           conv->window.size == Ints{3, 3} && conv->groups <= kMostSeparableChannels &&
           IsPointwise(next) && !gpu::IntegerTypeOf(*next.node) &&
           next.inputs[0] == layer.outputs[0] && HasOneReader(layer);
  }

  // Whether the result is only an operand of the next layer's epilogue.
  bool FeedsEpilogue(const Operation& operation, const Operation& next) const {
    return IsPointwise(next) && HasOneReader(operation) &&
           std::find(next.inputs.begin() + 2, next.inputs.end(), operation.outputs[0]) !=
               next.inputs.end();
  }

  bool IsAddend(const Operation& layer, const Operation& next) const {
    return IsPointwise(layer) && FeedsEpilogue(layer, next);
  }

  bool IsUpsampledResidual(const Operation& operation, const Operation& next) const {
    const auto* resize = operation.is_copy ? nullptr : operation.node->As<ir::Resize>();
    return resize != nullptr && resize->filter == ir::Resize::Filter::kNearest &&
           operation.node->epilogue.empty() && FeedsEpilogue(operation, next);
  }

  // Both layers must be bound by memory: the first widens, and the second narrows again.
  bool IsFollowed(const Operation& layer, const Operation& next) const {
    if (!IsPointwise(layer) || !IsPointwise(next) || next.inputs[0] != layer.outputs[0])
      return false;
    const ir::Window& window = next.node->As<ir::Conv>()->window;
    constexpr int64_t kMostChannels = 256;
    const int64_t narrow = std::max(ChannelsOf(layer), FiltersOf(next));
    return window.stride == Ints{1, 1} && window.pad_before == ir::Shape{0, 0} &&
           std::equal(window.output.begin(), window.output.end(),
                      next.inputs[0].shape.begin() + 1) &&
           narrow <= kMostChannels && FiltersOf(layer) >= 2 * narrow;
  }

  const runtime::Layout& layout_;
  std::span<const DType> floats_;
  const Queue& queue_;
  std::vector<int> readers_;  // It counts them for each storage.
};

// The steps of a chain, each of which is given its own part of the chain's operands.
class Links {
 public:
  Links(std::span<const Operation> operations, const Compiler& compiler, const Step* addend) {
    for (const Operation& operation : operations) {
      steps_.push_back(addend != nullptr && steps_.empty() ? *addend : Lower(operation, compiler));
      ends_.push_back(ends_.back() + std::ssize(operation.inputs));
    }
  }

  size_t size() const { return steps_.size(); }

  void Launch(size_t index, Call& call) const {
    if (call.out[index].size() == 0) return;
    std::vector<Operand> in(call.in.begin() + ends_[index], call.in.begin() + ends_[index + 1]);
    std::vector<Operand> out = {call.out[index]};
    call.in.swap(in);
    call.out.swap(out);
    steps_[index].launch(call);
    call.in.swap(in);
    call.out.swap(out);
  }

 private:
  std::vector<Step> steps_;
  std::vector<ptrdiff_t> ends_ = {0};
};

// Describes the quantiser's step, whose operands are `in` and `out`, to the kernel that writes
// `from`.
std::optional<QuantizedCopy> CopyOf(const Quantizer& quantizer, const Operand& from,
                                    std::span<const Operand> in, const Operand& out) {
  if (out.scale != quantizer.scale || out.rank() == 0) return {};
  QuantizedCopy copy = {from, out, {}, out.shape.back(), quantizer.quantization};
  for (const auto& [input, constants] : {std::pair{quantizer.scale_input, &copy.rescale.scale},
                                         {quantizer.bias_input, &copy.rescale.bias}}) {
    if (input == 0) continue;
    if (in[input].strides.back() != 1 || !IsAligned(in[input], {})) return {};
    *constants = static_cast<const float*>(in[input].data);
  }
  if (from.shape == out.shape) return copy;
  if (StrideOf(out, 0, out.rank()) != 1) return {};
  copy.to = out.Viewed(from.shape, from.strides);
  return copy;
}

}  // namespace

std::vector<Bundle> JoinChains(const runtime::Layout& layout, std::span<const DType> floats,
                               std::vector<Bundle> bundles, const Queue& queue) {
  const Joiner joiner(layout, floats, queue);
  joiner.JoinQuantizations(bundles);
  return joiner.JoinLayers(std::move(bundles));
}

Step LowerAddend(const Operation& operation, const Compiler& compiler) {
  Step step = Lower(operation, compiler);
  step.launch = [launch = step.launch](Call& call) {
    const bool is_large = call.out[0].size() >= kLeastStagedResults * call.queue.multiprocessors;
    if (is_large == call.held.has_value()) return launch(call);
    call.keeps_direction = is_large;
  };
  return step;
}

Step LowerChain(std::span<const Operation> operations, const Compiler& compiler,
                const Step* addend) {
  const Links links(operations, compiler, addend);
  if (const std::optional<Quantizer> quantizer = QuantizerOf(operations[1])) {
    return {[links, quantizer, first = operations[0].inputs.size()](Call& call) {
      call.quantized_copy =
          CopyOf(*quantizer, call.out[0], std::span(call.in).subspan(first), call.out[1]);
      const bool is_asked = call.quantized_copy.has_value();
      links.Launch(0, call);
      if (std::exchange(call.quantized_copy, {}) || !is_asked) links.Launch(1, call);
    }};
  }
  if (const auto* pool = operations[1].node->As<ir::Pool>()) {
    return {[links, window = pool->window](Call& call) {
      HeldLaunches& held = call.held.emplace();
      links.Launch(0, call);
      const auto [y, x] = AxesOf(window, call.bind);
      const std::optional<Matrix> out = AsMatrix(call.out[1], 3);
      if (held.first_layer && out && call.out[1].size() > 0 &&
          TryLaunchStem(call.queue, {*held.first_layer, y, x, *out})) {
        return;
      }
      LaunchHeld(call);
      links.Launch(1, call);
    }};
  }
  return {[links](Call& call) {
    call.held.emplace();
    for (size_t i = 0; i < links.size(); ++i) links.Launch(i, call);
    LaunchHeld(call);
  }};
}

}  // namespace skiff::cuda
