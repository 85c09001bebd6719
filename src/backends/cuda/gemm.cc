// Packs weights, and launches convolutions and matrix products as implicit GEMMs. It also lowers
// attention and depthwise convolutions.
#include "backends/cuda/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/kernels/separable.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/tiling.h"
#include "backends/gpu/rearrangements.h"
#include "backends/gpu/storage_types.h"
#include "base/strided.h"
#include "ir/depthwise.h"
#include "ir/quantization.h"
#include "reference/evaluate.h"

namespace skiff::cuda {
namespace {

// ---- Weights

struct Packed {
  void* data = nullptr;
  PackedShape shape;
  // An int8 layer has the scale of its input, and that of its sums for each column.
  float input_scale = 0;
  const float* scales = nullptr;

  Encoding input() const { return {shape.dtype, input_scale}; }
};

// Returns the arguments that pack `w`, which is [group, column, channel, tap]. The caller sets
// their destination.
PackWeights PackingOf(const Operand& w, DType dtype) {
  const auto stride = [&](int axis) { return static_cast<int>(w.strides[axis]); };
  return {w.data,
          w.dtype,
          stride(0),
          stride(1),
          stride(3),
          stride(2),
          Divisor(w.shape[2]),
          {static_cast<int>(w.shape[0]), static_cast<int>(w.shape[1]),
           static_cast<int>(w.shape[2] * w.shape[3]), dtype}};
}

Packed PackForOneRun(Call& call, const Operand& w, DType dtype) {
  PackWeights args = PackingOf(w, dtype);
  const auto words = static_cast<int64_t>(args.shape.group_bytes() / sizeof(float));
  args.packed = call.Scratch(DType::kFloat32, {args.shape.groups, words}).data;
  Launch(call.queue, args);
  // A GEMM reads its weights before it waits for the previous kernel, which here is writing them.
  Launch(call.queue, Fence{});
  return {args.packed, args.shape};
}

// Returns a layer's constant weights: floats, or the integers of an int8 layer.
Tensor WeightsOf(const ir::Node& node) {
  return reference::Evaluate(gpu::IntegerTypeOf(node) ? ir::Int8LayerOf(node)->weights
                                                      : node.inputs[1]);
}

DType TypeToMultiply(const ir::Node& node, const Tensor& weights, const Compiler& compiler) {
  if (const std::optional<DType> integers = gpu::IntegerTypeOf(node)) return *integers;
  return compiler.floats == DType::kFloat16 && gpu::FitsHalves(weights) ? DType::kFloat16
                                                                        : DType::kFloat32;
}

// `arrange` turns the dense constant into [group, column, channel, tap].
template <typename Arrange>
Packed PackConstant(const ir::Node& node, const Tensor& weights, const Compiler& compiler,
                    Arrange arrange) {
  const Operand source = Dense(compiler.constants.Stage(weights), weights.dtype(), weights.shape());
  PackWeights args = PackingOf(arrange(source), TypeToMultiply(node, weights, compiler));
  args.packed = compiler.constants.Allocate(args.shape.group_bytes() * args.shape.groups);
  Launch(compiler.queue, args);
  if (!gpu::IntegerTypeOf(node)) return {args.packed, args.shape};
  const ir::Int8Layer layer = *ir::Int8LayerOf(node);
  const Tensor of_weights = reference::Evaluate(layer.scales);
  Tensor scales(DType::kFloat32, of_weights.shape());
  std::transform(of_weights.data<float>(), of_weights.data<float>() + scales.size(),
                 scales.data<float>(), [&](float scale) { return scale * layer.input_scale; });
  return {args.packed, args.shape, layer.input_scale,
          static_cast<const float*>(compiler.constants.Upload(scales))};
}

// Views dense filters as [group, column, channel, tap].
Operand ArrangeFilters(const Operand& w, int64_t groups) {
  const Sizes shape = {groups, w.shape[0] / groups, w.shape[1],
                       Volume(std::span(w.shape).subspan(2))};
  return Dense(w.data, w.dtype, shape);
}

// Views `b` in the same way. It is [batch..., K, N], and its batch axes must be one run.
Operand ArrangeMatrices(const Operand& b) {
  const int k = b.rank() - 2;
  return {b.data,
          b.dtype,
          {Volume(std::span(b.shape).first(k)), b.shape[k + 1], b.shape[k], 1},
          {*StrideOf(b, 0, k), b.strides[k + 1], b.strides[k], 0}};
}

// ---- Convolutions

Operand AsPlanar(const Operand& x) { return x.rank() == 4 ? x : x.WithAxisAt(1); }

// Whether to copy an unaligned input, or one of another type, before the GEMM. Reading it element
// by element is quicker only while K is small, and is possible only between plain floats and
// halves.
bool ShouldCopy(const Image& image, int64_t channels, const Packed& weights) {
  const PackedShape& shape = weights.shape;
  if (image.type == weights.input() && image.aligned) return false;
  if (image.type.scale != weights.input_scale || image.type.dtype == DType::kInt8 ||
      shape.dtype == DType::kInt8)
    return true;
  return channels * shape.element_bytes() % 16 == 0 && shape.chunks() > 1;
}

Operand CopyFor(Call& call, const Operand& x, const Packed& weights) {
  LaunchHeld(call);
  return Densified(call, x, weights.shape.dtype, weights.input_scale);
}

// Launches GEMMs of which each depends on the one before, and turns the queue after each kernel.
void LaunchInOrder(Queue& queue, std::span<const GemmArgs> gemms) {
  for (; !gemms.empty(); queue.backwards = !queue.backwards) {
    size_t count = gemms.size();
    while (count > 1 && !TryLaunchStagedGemms(queue, gemms.first(count))) --count;
    const GemmArgs& args = gemms.front();
    if (count == 1 && !TryLaunchPatchGemm(queue, args) && !TryLaunchThinGemm(queue, args) &&
        !TryLaunchStagedGemms(queue, gemms.first(1))) {
      Launch(queue, args, ChooseTiling(queue, args));
    }
    gemms = gemms.subspan(count);
  }
}

// Whether the launch with this epilogue can wait in Call::held, because it is the step's last.
bool CanHold(const Call& call, const EpilogueArgs& epilogue) {
  return call.held && epilogue.out.data == call.out[0].data;
}

// Makes the GEMM read its residual from the small image, if the residual is just that image with
// each cell repeated by powers of two.
bool TryUpsampleResidual(const gpu::Sampler& repetition, GemmArgs& args) {
  const Operand& small = repetition.in;
  const Operand& large = repetition.out;
  const auto y_repeats = static_cast<uint64_t>(large.shape[1] / small.shape[1]);
  const auto x_repeats = static_cast<uint64_t>(large.shape[2] / small.shape[2]);
  const std::optional<int64_t> line_stride = StrideOf(small, 0, 2);
  Matrix& residual = args.epilogue.residual;
  if (residual.data != large.data || large.shape[3] != args.shape.columns ||
      large.size() != int64_t{args.rows} * args.shape.columns ||
      EncodingOf(small) != residual.type || !line_stride || !AsImage(small).aligned ||
      !std::has_single_bit(y_repeats) || !std::has_single_bit(x_repeats)) {
    return false;
  }
  residual.data = small.data;
  residual.inner = Divisor(large.shape[2]);
  residual.outer_stride = static_cast<int>(*line_stride);
  residual.inner_stride = static_cast<int>(small.strides[2]);
  args.epilogue.upsampling = {static_cast<uint8_t>(std::countr_zero(y_repeats)),
                              static_cast<uint8_t>(std::countr_zero(x_repeats))};
  return true;
}

void LaunchGemm(Call& call, GemmArgs args, const Packed& weights, const Epilogue& epilogue,
                ResultForm form, const Operand& out) {
  form.residual = args.shape.dtype;
  WithEpilogue(call, epilogue, form, out, [&](const EpilogueArgs& fused) {
    args.epilogue = fused;
    args.epilogue.scale = weights.scales;
    if (call.held && call.held->repetition && TryUpsampleResidual(*call.held->repetition, args))
      call.held->repetition.reset();
    if (CanHold(call, fused)) return call.held->gemms.push_back(args);
    LaunchHeld(call);
    Queue queue = call.queue;
    LaunchInOrder(queue, {&args, 1});
  });
}

Sizes ResultShape(const Call& call, const ir::Window& window, int64_t channels) {
  Sizes shape = call.bind(window.output);
  shape.Insert(0, call.in[0].shape[0]);
  shape.push_back(channels);
  return shape;
}

GemmArgs ConvolutionOf(const Call& call, const Operand& x, const ir::Window& window,
                       const Packed& weights) {
  const PackedShape& shape = weights.shape;
  const int64_t channels = x.shape[3] / shape.groups;
  const auto [y_axis, x_axis] = AxesOf(window, call.bind);
  GemmArgs args = {AsImage(x), y_axis, x_axis, Divisor(channels)};
  args.in.aligned = args.in.aligned && IsAligned(x, {channels});
  args.in.cells_aligned = shape.groups > 1 ? args.in.aligned : args.in.cells_aligned;
  args.rows = static_cast<int>(x.shape[0]) * y_axis.output.value * x_axis.output.value;
  args.weights = weights.data;
  args.shape = shape;
  args.group_input_stride = static_cast<int>(channels) * args.in.channel_stride;
  args.group_column_stride = shape.columns;
  return args;
}

void Convolve(Call& call, const ir::Window& window, const Packed& weights,
              const Epilogue& epilogue) {
  const PackedShape& shape = weights.shape;
  Operand x = AsPlanar(call.in[0]);
  if (ShouldCopy(AsImage(x), x.shape[3] / shape.groups, weights)) x = CopyFor(call, x, weights);
  LaunchGemm(call, ConvolutionOf(call, x, window, weights), weights, epilogue,
             {ResultShape(call, window, int64_t{shape.groups} * shape.columns),
              call.in[0].rank() - 1, shape.groups > 1 ? shape.columns : 0},
             call.out[0]);
}

Step LowerFirstLayer(const ir::Conv& op, const ir::Node& node, const Tensor& filters,
                     const Compiler& compiler) {
  const Ints& shape = filters.shape();
  Tensor padded(filters.dtype(), {shape[0], kFirstChannels, shape[2], RoundUp(shape[3], 2)});
  std::memset(padded.raw(), 0, padded.bytes());
  const StridedLoops<2> loops(shape, {DenseStrides(shape), DenseStrides(padded.shape())});
  CopyRows(loops, 0, loops.row_count(), SizeOf(filters.dtype()), filters.raw(), padded.raw());
  const Packed weights =
      PackConstant(node, padded, compiler, [](const Operand& w) { return ArrangeFilters(w, 1); });
  const auto skipped = compiler.input_quantizers.find(&node);
  Quantization quantization;
  if (skipped != compiler.input_quantizers.end())
    quantization = AsQuantizer(*skipped->second)->quantization;
  return {[window = op.window, weights, quantization, epilogue = EpilogueOf(node)](Call& call) {
            Operand x = call.in[0];
            if (quantization.factor != 0) {
              if (x.scale != 0) x = Densified(call, x, DType::kFloat32);
            } else if (x.scale != weights.input_scale || x.dtype == DType::kInt8) {
              x = CopyFor(call, x, weights);
            }
            FirstLayer args = {quantization, ConvolutionOf(call, x, window, weights)};
            const ResultForm form = {.shape = ResultShape(call, window, weights.shape.columns),
                                     .column_axis = 3,
                                     .is_scaled = true};
            WithEpilogue(call, epilogue, form, call.out[0], [&](const EpilogueArgs& fused) {
              args.gemm.epilogue = fused;
              args.gemm.epilogue.scale = weights.scales;
              if (!CanHold(call, fused)) return Launch(call.queue, args);
              call.held->first_layer = args;
            });
          },
          true};
}

Step LowerDepthwise(const ir::Conv& op, const ir::Node& node, const Compiler& compiler) {
  const Tensor filters = reference::Evaluate(node.inputs[1]);
  const int64_t channels = op.groups;
  const int64_t taps = Volume(op.window.size);
  Tensor by_tap(DType::kFloat32, {taps, RoundUp(channels, kVectorSize)});
  float* to = by_tap.data<float>();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t c = 0; c < by_tap.shape()[1]; ++c)
      *to++ = c < channels ? filters.data<float>()[c * taps + tap] : 0;
  }
  const auto* weights = static_cast<const float*>(compiler.constants.Upload(by_tap));
  const bool is_finite = std::all_of(filters.data<float>(), filters.data<float>() + filters.size(),
                                     [](float weight) { return std::isfinite(weight); });
  return {
      [window = op.window, channels, weights, is_finite, epilogue = EpilogueOf(node)](Call& call) {
        const Operand x = AsPlanar(call.in[0]);
        const auto axes = AxesOf(window, call.bind);
        WithEpilogue(call, epilogue, {ResultShape(call, window, channels), call.in[0].rank() - 1},
                     call.out[0], [&](const EpilogueArgs& fused) {
                       const Depthwise args = {AsImage(x),
                                               axes.first,
                                               axes.second,
                                               static_cast<int>(x.shape[0]),
                                               static_cast<int>(channels),
                                               weights,
                                               is_finite,
                                               fused};
                       if (!CanHold(call, fused)) return Launch(call.queue, args);
                       call.held->depthwise = args;
                     });
      },
      true};
}

// ---- Matrix products

// With more than one group of weights, the axes of `a` before its last two are the groups.
void Multiply(Call& call, Operand a, const Packed& b, const Epilogue& epilogue,
              const Operand& out) {
  const int first_axis = b.shape.groups > 1 ? a.rank() - 2 : 0;
  const auto image_of = [&](const Operand& rows) {
    Image image = AsImage(rows);
    if (!IsAligned(rows, {*StrideOf(a, 0, first_axis)}))
      image.aligned = image.cells_aligned = false;
    return image;
  };
  std::optional<Operand> rows = RowsAsImage(a, first_axis);
  if (!rows || ShouldCopy(image_of(*rows), a.shape.back(), b)) {
    a = CopyFor(call, a, b);
    rows = RowsAsImage(a, first_axis);
  }
  GemmArgs args = {image_of(*rows),
                   {{}, Divisor(rows->shape[1])},
                   {{}, Divisor(rows->shape[2])},
                   Divisor(a.shape.back())};
  args.rows = static_cast<int>(Volume(std::span(rows->shape).first(3)));
  args.weights = b.data;
  args.shape = b.shape;
  args.group_input_stride = static_cast<int>(*StrideOf(a, 0, first_axis));
  args.group_row_stride = args.rows;
  Sizes shape = a.shape;
  shape.back() = b.shape.columns;
  LaunchGemm(call, args, b, epilogue, {shape, a.rank() - 1}, out);
}

void MultiplyVariables(Call& call, Operand a, Operand b, DType dtype, const Epilogue& epilogue,
                       const Operand& out) {
  gpu::BroadcastBatches(a, b);
  if (!StrideOf(b, 0, b.rank() - 2)) b = Densified(call, b, b.dtype);
  Multiply(call, a, PackForOneRun(call, ArrangeMatrices(b), dtype), epilogue, out);
}

// ---- Attention

Image BiasImage(Call& call, const Operand& bias, int64_t keys) {
  if (!bias.half() && bias.shape[3] == keys && bias.strides[3] == 1) return AsImage(bias);
  const Sizes shape = {bias.shape[0], bias.shape[1], bias.shape[2], keys};
  return AsImage(Densified(call, bias.BroadcastTo(shape), DType::kFloat32));
}

// Runs attention as two GEMMs and a softmax, for what the fused kernel does not take.
void RunUnfusedAttention(Call& call, const Epilogue& scoring, DType dtype, const Operand& out) {
  const Operand& q = call.in[0];
  const Operand& k = call.in[1];
  const Operand scores =
      call.Scratch(DType::kFloat32, {q.shape[0], q.shape[1], q.shape[2], k.shape[2]});
  if (scores.size() > 0) {
    MultiplyVariables(call, q, k.WithAxesSwapped(2, 3), dtype, scoring, scores);
    RunReduction(call, {ReductionArgs::Work::kSoftmax}, 3, scores, scores);
  }
  MultiplyVariables(call, scores, call.in[2], dtype, {}, out.WithAxesSwapped(1, 2));
}

}  // namespace

bool PacksWeights(const ir::Node& node) {
  if (node.As<ir::Conv>() != nullptr) return node.inputs[1]->is_constant;
  if (node.As<ir::MatMul>() == nullptr) return false;
  const ir::Value* b = node.inputs[1];
  return b->is_constant && ir::Volume(std::span(b->shape).first(b->rank() - 2)) == 1;
}

// The limits keep the weights and a patch of the image within the device's shared memory.
bool IsFirstLayer(const ir::Node& node, const Queue& queue) {
  const auto* op = node.As<ir::Conv>();
  if (op == nullptr || !PacksWeights(node)) return false;
  const ir::Window& window = op->window;
  const ir::Shape& filters = node.inputs[1]->shape;
  return op->groups == 1 && window.dilation == Ints{1, 1} && filters[1].value() <= kFirstChannels &&
         filters[0].value() <= (queue.turing ? 64 : 128) && window.size[0] <= 7 &&
         window.size[1] <= 7 && window.stride[0] <= 4 &&
         (window.stride[1] == 2 || window.stride[1] == 4);
}

std::map<const ir::Node*, const ir::Node*> FindInputQuantizers(const runtime::Partition& partition,
                                                               const Queue& queue) {
  std::map<const ir::Node*, const ir::Node*> quantizers;
  for (const ir::Node* node : partition.nodes) {
    if (!IsFirstLayer(*node, queue) || !gpu::IntegerTypeOf(*node)) continue;
    const ir::Value* x = node->inputs[0];
    while (x->uses == 1 && x->From<ir::Transpose>() != nullptr) x = x->Operand(0);
    const auto is_inside = [&](const ir::Node* other) {
      return std::ranges::count(partition.nodes, other) > 0;
    };
    if (x->uses == 1 && is_inside(x->producer) && x->producer->inputs.size() == 1 &&
        AsQuantizer(*x->producer))
      quantizers[node] = x->producer;
  }
  return quantizers;
}

std::pair<WindowAxis, WindowAxis> AxesOf(const ir::Window& window, const ir::Bindings& bind) {
  const auto axis_at = [&](size_t i) {
    return WindowAxis{Divisor(window.size[i]), Divisor(bind(window.output[i])),
                      static_cast<int>(window.stride[i]), static_cast<int>(window.dilation[i]),
                      static_cast<int>(bind(window.pad_before[i]))};
  };
  return {window.size.size() == 2 ? axis_at(0) : WindowAxis{}, axis_at(window.size.size() - 1)};
}

void LaunchHeld(Call& call) {
  if (!call.held) return;
  const HeldLaunches held = std::exchange(*call.held, {});
  if (held.first_layer) Launch(call.queue, *held.first_layer);
  if (held.repetition) {
    const auto [from, to] = *held.repetition->AsRepetition();
    RunCopy(call, from, to);
  }
  Queue queue = call.queue;
  if (held.depthwise) {
    if (held.gemms.size() == 1 && TryLaunchSeparable(queue, *held.depthwise, held.gemms[0])) return;
    Launch(queue, *held.depthwise);
    queue.backwards = !queue.backwards;
  }
  LaunchInOrder(queue, held.gemms);
  if (!held.gemms.empty()) call.keeps_direction = queue.backwards == call.queue.backwards;
}

Step Lower(const ir::Conv& op, const ir::Node& node, const Compiler& compiler) {
  const auto arrange = [groups = op.groups](const Operand& w) { return ArrangeFilters(w, groups); };
  if (!PacksWeights(node)) {
    return {[op, arrange, dtype = compiler.floats, epilogue = EpilogueOf(node)](Call& call) {
      const Operand dense = Densified(call, call.in[1], call.in[1].dtype);
      Convolve(call, op.window, PackForOneRun(call, arrange(dense), dtype), epilogue);
    }};
  }
  if (ir::IsDepthwise(op, node)) return LowerDepthwise(op, node, compiler);
  const Tensor elements = WeightsOf(node);
  if (IsFirstLayer(node, compiler.queue) &&
      TypeToMultiply(node, elements, compiler) == DType::kFloat16)
    return LowerFirstLayer(op, node, elements, compiler);
  const Packed weights = PackConstant(node, elements, compiler, arrange);
  return {[window = op.window, weights, epilogue = EpilogueOf(node)](Call& call) {
            Convolve(call, window, weights, epilogue);
          },
          true};
}

Step Lower(const ir::MatMul&, const ir::Node& node, const Compiler& compiler) {
  if (!PacksWeights(node)) {
    return {[dtype = compiler.floats, epilogue = EpilogueOf(node)](Call& call) {
      MultiplyVariables(call, call.in[0], call.in[1], dtype, epilogue, call.out[0]);
    }};
  }
  const Packed weights = PackConstant(node, WeightsOf(node), compiler, ArrangeMatrices);
  return {[weights, epilogue = EpilogueOf(node)](Call& call) {
            Multiply(call, call.in[0], weights, epilogue, call.out[0]);
          },
          true};
}

Step Lower(const ir::Attention& op, const ir::Node& node, const Compiler& compiler) {
  return {[scale = op.scale, has_bias = node.arity > 3, scoring = gpu::ScoringOf(op, node),
           dtype = compiler.floats, epilogue = EpilogueOf(node)](Call& call) {
    const Sizes& q = call.in[0].shape;
    const int64_t value_width = call.in[2].shape[3];
    const Sizes shape = {q[0], q[2], q[1], value_width};
    if (std::max(q[3], value_width) > kMaxHeadWidth || call.in[1].shape[2] == 0 ||
        (call.queue.turing && dtype == DType::kFloat32)) {
      const Operand result = call.Scratch(DType::kFloat32, shape);
      RunUnfusedAttention(call, scoring, dtype, result);
      return RunMap(call, result, epilogue, call.out[0]);
    }
    const auto image_of = [&](const Operand& x) {
      return AsImage(x.dtype == dtype ? x : Densified(call, x, dtype));
    };
    AttentionArgs args = {image_of(call.in[0]),
                          image_of(call.in[1]),
                          image_of(call.in[2]),
                          has_bias ? BiasImage(call, call.in[3], call.in[1].shape[2]) : Image{},
                          static_cast<int>(q[0]),
                          static_cast<int>(q[3]),
                          static_cast<int>(value_width),
                          scale};
    WithEpilogue(call, epilogue, {shape, 2, value_width}, call.out[0],
                 [&](const EpilogueArgs& fused) {
                   args.epilogue = fused;
                   Launch(call.queue, args);
                 });
  }};
}

}  // namespace skiff::cuda
