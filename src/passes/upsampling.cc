// Moves a convolution before the upsampling of its input, where it has fewer cells to compute. A
// convolution is linear, so this also works when only one part of a concat or a sum is upsampled.
#include <algorithm>

#include "ir/quantization.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

constexpr int kChannels = 3;

int64_t TypicalCells(const Value* x) { return (x->shape[1] * x->shape[2]).Typical(); }

bool RepeatsEachCellTwice(const Value* x) {
  const ir::Resize& resize = *x->From<ir::Resize>();
  const ir::Shape& small = x->Operand(0)->shape;
  return resize.filter == ir::Resize::Filter::kNearest &&
         resize.grid == ir::Resize::Grid::kAsymmetric &&
         resize.output == ir::Shape{small[1] * 2, small[2] * 2} &&
         std::ranges::all_of(resize.scale, [](double scale) { return scale == 2; });
}

// Tells whether `layer` is better applied to `part` of its input before that part is upsampled.
bool Pays(const Layer& layer, const Value* part) {
  // With fewer channels, one more pass over the result costs more than the smaller GEMM saves.
  constexpr int64_t kLeastChannels = 64;
  const ir::Dim& channels = part->shape[kChannels];
  if (part->From<ir::Resize>() == nullptr || part->shape[0] != layer.input()->shape[0] ||
      !channels.is_constant() || channels.value() < kLeastChannels) {
    return false;
  }
  const int64_t cells = TypicalCells(part->Operand(0));
  if (IsPointwise(*layer.node)) return TypicalCells(part) >= 2 * cells;
  // The phases' weights are sums, which int8 cannot hold.
  if (ir::Int8ScaleOf(layer.input())) return false;
  // Each phase has weights of its own, which a small image would spend its time reading.
  const ir::Window& window = layer.conv()->window;
  const ir::Shape& shape = layer.input()->shape;
  return RepeatsEachCellTwice(part) && cells >= 8 * channels.value() &&
         window.stride == Ints{1, 1} && window.dilation == Ints{1, 1} &&
         window.output == ir::Shape{shape[1], shape[2]} &&
         std::ranges::all_of(window.pad_before, &ir::Dim::is_constant);
}

// A phase is the set of result cells whose indices equal `phase` modulo 2. Their windows see each
// cell of the small image under two taps, so they are a convolution of the small image with those
// taps summed. This returns that convolution and its weights.
std::pair<ir::Conv, Value*> PhaseOf(Builder& b, ir::Conv conv, Value* weights, const Value* small,
                                    const Ints& phase) {
  for (int i = 0; i < 2; ++i) {
    const int64_t first = phase[i] - conv.window.pad_before[i].value();
    const int64_t lead = first - 2 * FloorDiv(first, 2);
    const int64_t size = CeilDiv(lead + conv.window.size[i], 2);
    weights = b.PadAxis(weights, 2 + i, lead, 2 * size - lead - conv.window.size[i]);
    weights = b.Binary(Fn::kAdd, b.Slice(weights, 2 + i, 0, size, 2),
                       b.Slice(weights, 2 + i, 1, size, 2));
    conv.window.size[i] = size;
    conv.window.pad_before[i] = -FloorDiv(first, 2);
    conv.window.output[i] = small->shape[1 + i];
  }
  return {conv, weights};
}

Value* ConvolvePhases(Builder& b, const ir::Conv& conv, Value* small, Value* weights) {
  std::vector<ir::Conv> convs;
  std::vector<Value*> parts;
  for (const Ints& phase : {Ints{0, 0}, {0, 1}, {1, 0}, {1, 1}})
    std::tie(convs.emplace_back(), parts.emplace_back()) = PhaseOf(b, conv, weights, small, phase);
  const ir::DepthToSpace interleave{{2, 2}};
  if (convs.front().window == convs.back().window)
    return b.Add(interleave, {b.Add(convs.front(), {small, b.Concat(parts, 0)})});
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = b.Add(convs[i], {small, parts[i]});
  return b.Add(interleave, {b.Concat(parts, kChannels)});
}

// Applies the layer, with these weights and no bias, to the small image that `part` was upsampled
// from, and upsamples the result.
Value* ConvolveFirst(Builder& b, const Layer& layer, const Value* part, Value* weights) {
  Value* small = part->Operand(0);
  Value* result = IsPointwise(*layer.node)
                      ? b.Add(part->producer->op, {PointwiseConv(b, small, weights)})
                      : ConvolvePhases(b, *layer.conv(), small, weights);
  return b.Reshape(result, layer.node->output()->shape);
}

// Rewrites conv(concat(a, up(b))) as conv(a) + up(conv(b)).
Value* SplitConcat(Builder& b, const Layer& layer) {
  Value* x = layer.input();
  const auto* concat = x->From<ir::Concat>();
  const std::vector<Value*> parts =
      concat != nullptr && concat->axis == kChannels ? x->producer->inputs : std::vector{x};
  if (std::ranges::none_of(parts, [&](const Value* part) { return Pays(layer, part); }) ||
      !x->shape[kChannels].is_constant()) {
    return nullptr;
  }
  std::vector<Value*> terms;
  std::vector<Value*> others;
  std::vector<Value*> their_weights;
  ir::Dim start;
  for (Value* part : parts) {
    Value* weights = b.Slice(layer.weights(), 1, start, part->shape[kChannels]);
    start = start + part->shape[kChannels];
    if (Pays(layer, part)) {
      terms.push_back(ConvolveFirst(b, layer, part, weights));
    } else {
      others.push_back(part);
      their_weights.push_back(weights);
    }
  }
  if (!others.empty()) {
    // The rest is reshaped to the symbolic extents of the whole concat. Otherwise a pointwise layer
    // would no longer be recognised as one.
    Value* rest = b.Concat(others, kChannels);
    ir::Shape shape = x->shape;
    shape[kChannels] = rest->shape[kChannels];
    terms.insert(terms.begin(),
                 b.Add(*layer.conv(), {b.Reshape(rest, shape), b.Concat(their_weights, 1)}));
  }
  Value* sum = AddBias(b, terms[0], layer.bias);
  for (size_t i = 1; i < terms.size(); ++i) sum = b.Binary(Fn::kAdd, sum, terms[i]);
  return sum;
}

// Rewrites conv(pointwise(a) + up(b)), as in a feature pyramid, to conv(a) + up(conv(b)). That
// makes two convolutions of one, so it pays only if the window is large and `a` has few channels.
Value* SplitSum(Builder& b, const Layer& layer, const Value* lateral, const Value* upsampled) {
  // The weights are multiplied at load, by the slow reference kernel.
  constexpr int64_t kMostMultiplies = int64_t{1} << 28;
  const Value* x = layer.input();
  const auto widening = FromLayer(lateral);
  if (!widening || widening->bias != nullptr || !IsPointwise(*widening->node) ||
      std::ranges::min(layer.conv()->window.size) < 7 || !Pays(layer, upsampled) ||
      lateral->shape[kChannels] != upsampled->shape[kChannels]) {
    return nullptr;
  }
  const int64_t wide = lateral->shape[kChannels].value();
  const int64_t narrow = widening->weights()->shape[1].value();
  if (2 * narrow > wide || ir::Volume(layer.weights()->shape).value() > kMostMultiplies / wide * 2)
    return nullptr;
  Value* merged = b.ChannelsFirst(
      b.MatMul(b.ChannelsLast(layer.weights()), b.Reshape(widening->weights(), {wide, narrow})));
  Value* input = b.Expand(widening->input(), {x->shape[0], x->shape[1], x->shape[2], narrow});
  return b.Binary(Fn::kAdd, AddBias(b, b.Add(*layer.conv(), {input, merged}), layer.bias),
                  ConvolveFirst(b, layer, upsampled, layer.weights()));
}

Value* Split(Builder& b, const Layer& layer) {
  const Value* x = layer.input();
  if (layer.conv() == nullptr || layer.conv()->groups != 1 || x->rank() != 4) return nullptr;
  if (FromFunction(x, Fn::kAdd) == nullptr) return SplitConcat(b, layer);
  if (x->uses > 1) return nullptr;
  Value* split = SplitSum(b, layer, x->Operand(0), x->Operand(1));
  return split != nullptr ? split : SplitSum(b, layer, x->Operand(1), x->Operand(0));
}

}  // namespace

void ConvolveBeforeUpsampling(ir::Graph& graph) {
  // Rewrite offers a convolution before its bias, but the bias must stay next to a convolution to
  // be fused. So the layers with a bias are split first, in a sweep of their own.
  for (const bool with_bias : {true, false}) {
    Rewrite(graph, [&](Builder& b, const Node& node) {
      const auto layer = FromLayer(node.output());
      return layer && (layer->bias != nullptr) == with_bias ? Split(b, *layer) : nullptr;
    });
  }
}

}  // namespace skiff::passes
