// Packs weights, and launches convolutions and matrix products as implicit GEMMs. It also lowers
// attention and depthwise convolutions.
#include "backends/cuda/gemm.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/tiling.h"
#include "backends/gpu/rearrangements.h"
#include "backends/gpu/storage_types.h"
#include "base/strided.h"
#include "ir/depthwise.h"
#include "reference/evaluate.h"

namespace skiff::cuda {
namespace {

DType FloatType(bool half) { return half ? DType::kFloat16 : DType::kFloat32; }

// ---- Weights

struct Packed {
  void* data = nullptr;
  PackedShape shape;
};

// Returns the arguments that pack `w`, which is [group, column, channel, tap]. The caller sets
// their destination.
PackWeights PackingOf(const Operand& w, bool half) {
  const auto stride = [&](int axis) { return static_cast<int>(w.strides[axis]); };
  return {w.data,
          w.half(),
          stride(0),
          stride(1),
          stride(3),
          stride(2),
          Divisor(w.shape[2]),
          {static_cast<int>(w.shape[0]), static_cast<int>(w.shape[1]),
           static_cast<int>(w.shape[2] * w.shape[3]), half}};
}

Packed PackForOneRun(Call& call, const Operand& w, bool half) {
  PackWeights args = PackingOf(w, half);
  const auto words = static_cast<int64_t>(args.shape.group_bytes() / sizeof(float));
  args.packed = call.Scratch(DType::kFloat32, {args.shape.groups, words}).data;
  Launch(call.queue, args);
  // A GEMM reads its weights before it waits for the previous kernel, which here is writing them.
  Launch(call.queue, Fence{});
  return {args.packed, args.shape};
}

// `arrange` turns the dense constant into [group, column, channel, tap].
template <typename Arrange>
Packed PackConstant(const Tensor& weights, const Compiler& compiler, Arrange arrange) {
  const Operand source = Dense(compiler.constants.Stage(weights), DType::kFloat32, weights.shape());
  PackWeights args = PackingOf(arrange(source), compiler.half && gpu::FitsHalves(weights));
  args.packed = compiler.constants.Allocate(args.shape.group_bytes() * args.shape.groups);
  Launch(compiler.queue, args);
  return {args.packed, args.shape};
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

std::pair<WindowAxis, WindowAxis> AxesOf(const ir::Window& window, const ir::Bindings& bind) {
  const auto axis_at = [&](size_t i) {
    return WindowAxis{Divisor(window.size[i]), Divisor(bind(window.output[i])),
                      static_cast<int>(window.stride[i]), static_cast<int>(window.dilation[i]),
                      static_cast<int>(bind(window.pad_before[i]))};
  };
  return {window.size.size() == 2 ? axis_at(0) : WindowAxis{}, axis_at(window.size.size() - 1)};
}

// Whether to copy an unaligned input, or one of another type, before the GEMM. Reading it element
// by element is quicker only while K is small.
bool IsWorthCopying(const Operand& x, const Image& image, int64_t channels,
                    const PackedShape& weights) {
  return (!image.aligned || x.half() != weights.half) && channels % (weights.half ? 8 : 4) == 0 &&
         weights.chunks() > 1;
}

void LaunchGemm(Call& call, GemmArgs args, const Epilogue& epilogue, ResultForm form,
                const Operand& out) {
  form.residual = FloatType(args.shape.half);
  WithEpilogue(call, epilogue, form, out, [&](const EpilogueArgs& fused) {
    args.epilogue = fused;
    if (TryLaunchPatchGemm(call.queue, args) || TryLaunchThinGemm(call.queue, args)) return;
    Launch(call.queue, args, ChooseTiling(call.queue, args));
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
  if (IsWorthCopying(x, AsImage(x), x.shape[3] / shape.groups, shape))
    x = Densified(call, x, FloatType(shape.half));
  LaunchGemm(call, ConvolutionOf(call, x, window, weights), epilogue,
             {ResultShape(call, window, int64_t{shape.groups} * shape.columns),
              call.in[0].rank() - 1, shape.groups > 1 ? shape.columns : 0},
             call.out[0]);
}

// Whether first_layer.cu takes the convolution. The limits keep its weights and a patch of the
// image within the device's shared memory.
bool IsFirstLayer(const ir::Conv& op, const Ints& filters, const Queue& queue) {
  const ir::Window& window = op.window;
  return op.groups == 1 && window.dilation == Ints{1, 1} && filters[1] <= kFirstChannels &&
         filters[0] <= (queue.turing ? 64 : 128) && filters[2] <= 7 && filters[3] <= 7 &&
         window.stride[0] <= 4 && (window.stride[1] == 2 || window.stride[1] == 4);
}

Step LowerFirstLayer(const ir::Conv& op, const ir::Node& node, const Tensor& filters,
                     const Compiler& compiler) {
  const Ints& shape = filters.shape();
  Tensor padded(DType::kFloat32, {shape[0], kFirstChannels, shape[2], RoundUp(shape[3], 2)});
  std::fill_n(padded.data<float>(), padded.size(), 0);
  const StridedLoops<2> loops(shape, {DenseStrides(shape), DenseStrides(padded.shape())});
  CopyRows(loops, 0, loops.row_count(), sizeof(float), filters.raw(), padded.raw());
  const Packed weights =
      PackConstant(padded, compiler, [](const Operand& w) { return ArrangeFilters(w, 1); });
  return {[window = op.window, weights, epilogue = EpilogueOf(node)](Call& call) {
            GemmArgs args = ConvolutionOf(call, call.in[0], window, weights);
            WithEpilogue(call, epilogue, {ResultShape(call, window, weights.shape.columns), 3},
                         call.out[0], [&](const EpilogueArgs& fused) {
                           args.epilogue = fused;
                           LaunchFirstLayer(call.queue, args);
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
        WithEpilogue(
            call, epilogue, {ResultShape(call, window, channels), call.in[0].rank() - 1},
            call.out[0], [&](const EpilogueArgs& fused) {
              Launch(call.queue,
                     Depthwise{AsImage(x), axes.first, axes.second, static_cast<int>(x.shape[0]),
                               static_cast<int>(channels), weights, is_finite, fused});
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
  if (!rows || IsWorthCopying(a, image_of(*rows), a.shape.back(), b.shape)) {
    a = Densified(call, a, FloatType(b.shape.half));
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
  LaunchGemm(call, args, epilogue, {shape, a.rank() - 1}, out);
}

void MultiplyVariables(Call& call, Operand a, Operand b, bool half, const Epilogue& epilogue,
                       const Operand& out) {
  gpu::BroadcastBatches(a, b);
  if (!StrideOf(b, 0, b.rank() - 2)) b = Densified(call, b, b.dtype);
  Multiply(call, a, PackForOneRun(call, ArrangeMatrices(b), half), epilogue, out);
}

// ---- Attention

Image BiasImage(Call& call, const Operand& bias, int64_t keys) {
  if (!bias.half() && bias.shape[3] == keys && bias.strides[3] == 1) return AsImage(bias);
  const Sizes shape = {bias.shape[0], bias.shape[1], bias.shape[2], keys};
  return AsImage(Densified(call, bias.BroadcastTo(shape), DType::kFloat32));
}

// Runs attention as two GEMMs and a softmax, for what the fused kernel does not take.
void RunUnfusedAttention(Call& call, const Epilogue& scoring, bool half, const Operand& out) {
  const Operand& q = call.in[0];
  const Operand& k = call.in[1];
  const Operand scores =
      call.Scratch(DType::kFloat32, {q.shape[0], q.shape[1], q.shape[2], k.shape[2]});
  if (scores.size() > 0) {
    MultiplyVariables(call, q, k.WithAxesSwapped(2, 3), half, scoring, scores);
    RunReduction(call, {ReductionArgs::Work::kSoftmax}, 3, scores, scores);
  }
  MultiplyVariables(call, scores, call.in[2], half, {}, out.WithAxesSwapped(1, 2));
}

}  // namespace

Step Lower(const ir::Conv& op, const ir::Node& node, const Compiler& compiler) {
  const ir::Value* filters = node.inputs[1];
  const auto arrange = [groups = op.groups](const Operand& w) { return ArrangeFilters(w, groups); };
  if (!filters->is_constant) {
    return {[op, arrange, half = compiler.half, epilogue = EpilogueOf(node)](Call& call) {
      const Operand dense = Densified(call, call.in[1], call.in[1].dtype);
      Convolve(call, op.window, PackForOneRun(call, arrange(dense), half), epilogue);
    }};
  }
  if (ir::IsDepthwise(op, node)) return LowerDepthwise(op, node, compiler);
  const Tensor elements = reference::Evaluate(filters);
  if (compiler.half && IsFirstLayer(op, elements.shape(), compiler.queue) &&
      gpu::FitsHalves(elements))
    return LowerFirstLayer(op, node, elements, compiler);
  const Packed weights = PackConstant(elements, compiler, arrange);
  return {[window = op.window, weights, epilogue = EpilogueOf(node)](Call& call) {
            Convolve(call, window, weights, epilogue);
          },
          true};
}

Step Lower(const ir::MatMul&, const ir::Node& node, const Compiler& compiler) {
  const ir::Value* b = node.inputs[1];
  if (!b->is_constant || ir::Volume(std::span(b->shape).first(b->rank() - 2)) != 1) {
    return {[half = compiler.half, epilogue = EpilogueOf(node)](Call& call) {
      MultiplyVariables(call, call.in[0], call.in[1], half, epilogue, call.out[0]);
    }};
  }
  const Packed weights = PackConstant(reference::Evaluate(b), compiler, ArrangeMatrices);
  return {[weights, epilogue = EpilogueOf(node)](Call& call) {
            Multiply(call, call.in[0], weights, epilogue, call.out[0]);
          },
          true};
}

Step Lower(const ir::Attention& op, const ir::Node& node, const Compiler& compiler) {
  return {[scale = op.scale, has_bias = node.arity > 3, scoring = gpu::ScoringOf(op, node),
           half = compiler.half, epilogue = EpilogueOf(node)](Call& call) {
    const Sizes& q = call.in[0].shape;
    const int64_t value_width = call.in[2].shape[3];
    const Sizes shape = {q[0], q[2], q[1], value_width};
    if (std::max(q[3], value_width) > kMaxHeadWidth || call.in[1].shape[2] == 0 ||
        (call.queue.turing && !half)) {
      const Operand result = call.Scratch(DType::kFloat32, shape);
      RunUnfusedAttention(call, scoring, half, result);
      return RunMap(call, result, epilogue, call.out[0]);
    }
    const auto image_of = [&](const Operand& x) {
      return AsImage(x.half() == half ? x : Densified(call, x, FloatType(half)));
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
