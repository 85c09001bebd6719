// Packs weights, and records convolutions, matrix products and attention as implicit GEMMs.
// Depthwise convolutions have a kernel of their own.
#include "backends/opencl/layers.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/rearrangements.h"
#include "backends/gpu/storage_types.h"
#include "backends/opencl/elementwise.h"
#include "backends/opencl/reductions.h"
#include "ir/depthwise.h"
#include "reference/evaluate.h"

namespace skiff::opencl {
namespace {

// ---- Weights

// A GEMM's weights are dense, as [group, tap, depth, column], with the last two axes padded to
// whole tiles.
struct Weights {
  Operand packed;
  int64_t columns = 0;
  Buffer buffer;  // It is null if they lie in the arena.
};

Sizes PaddedToTiles(Sizes shape) {
  shape[shape.size() - 2] = RoundUp(shape[shape.size() - 2], 4);
  shape.back() = RoundUp(shape.back(), kTileColumns);
  return shape;
}

// Views dense filters as [group, tap, depth, column].
Operand ArrangeFilters(const Operand& w, int64_t groups) {
  const int64_t taps = Volume(std::span(w.shape).subspan(2));
  const int64_t columns = w.shape[0] / groups;
  const int64_t filter = w.shape[1] * taps;
  return w.Viewed({groups, taps, w.shape[1], columns}, {columns * filter, 1, taps, filter});
}

// Copies `w`, a view of rank 4 on host memory, into a tensor of `shape`, and fills the rest with
// zeros.
template <typename T>
Tensor PackOnHost(const Operand& w, DType dtype, const Sizes& shape) {
  BytesOf(dtype, shape);
  Tensor packed(dtype, {shape.begin(), shape.end()});
  T* const start = static_cast<T*>(packed.raw());
  std::fill_n(start, packed.size(), T{});
  for (int64_t plane = 0; plane < w.shape[0] * w.shape[1]; ++plane) {
    const float* from = static_cast<const float*>(w.data) + plane / w.shape[1] * w.strides[0] +
                        plane % w.shape[1] * w.strides[1];
    for (int64_t row = 0; row < w.shape[2]; ++row) {
      T* to = start + (plane * shape[2] + row) * shape[3];
      for (int64_t column = 0; column < w.shape[3]; ++column)
        to[column] = static_cast<T>(from[row * w.strides[2] + column * w.strides[3]]);
    }
  }
  return packed;
}

Operand OnHost(Tensor& tensor) { return gpu::Dense(tensor.raw(), tensor.dtype(), tensor.shape()); }

// `w` is a view of `elements`.
Weights PackConstant(const Tensor& elements, const Operand& w, const Compiler& compiler) {
  const Sizes shape = PaddedToTiles(w.shape);
  const Tensor packed = compiler.half && gpu::FitsHalves(elements)
                            ? PackOnHost<_Float16>(w, DType::kFloat16, shape)
                            : PackOnHost<float>(w, DType::kFloat32, shape);
  return {gpu::Dense(nullptr, packed.dtype(), shape), w.shape[3],
          compiler.device.Allocate(packed.bytes(), packed.raw())};
}

// Weights that a run computes can have any range, and so stay in floats.
Weights PackForOneRun(Call& call, const Operand& w, int64_t groups, int64_t taps) {
  Operand packed = Padded(call, w, DType::kFloat32, PaddedToTiles(w.shape));
  packed.shape = {groups, taps, packed.shape[w.rank() - 2], packed.shape.back()};
  return {packed, w.shape.back()};
}

// ---- The implicit GEMM

struct Sliding {
  WindowAxis y;
  WindowAxis x;
};

WindowAxis CellByCell(int64_t extent) { return {DivisorOf(extent), 1, 1, 1, 0}; }

Sliding SlidingOf(const ir::Window& window, const ir::Bindings& bind) {
  const auto axis_at = [&](size_t i) {
    const int64_t output = bind(window.output[i]);
    const int64_t pad = bind(window.pad_before[i]);
    const double reach = static_cast<double>(output + kTileRows) * window.stride[i] +
                         static_cast<double>(window.size[i]) * window.dilation[i] + std::abs(pad);
    Check(reach < INT32_MAX, "its window reaches too far for OpenCL");
    return WindowAxis{DivisorOf(output), static_cast<int>(window.size[i]),
                      static_cast<int>(window.stride[i]), static_cast<int>(window.dilation[i]),
                      static_cast<int>(pad)};
  };
  return {window.size.size() == 2 ? axis_at(0) : CellByCell(1), axis_at(window.size.size() - 1)};
}

// Returns the base-2 logarithm of the split-K factor. The factor doubles, up to 32, while
//
//   tiles * factor < capacity
//
// and each work item keeps at least kFewestIterations quads of K. This is a rule of thumb.
int SplitKShift(int64_t tiles, int64_t depth_quads, int64_t taps, int64_t capacity) {
  constexpr int kMostShift = 5;
  constexpr int64_t kFewestIterations = 4;
  int shift = 0;
  while (shift < kMostShift && tiles << shift < capacity && 2 << shift <= depth_quads &&
         taps * depth_quads >> (shift + 1) >= kFewestIterations) {
    ++shift;
  }
  return shift;
}

// `x` is [group, image, y, x, depth]. The groups lie side by side in the result's columns if `form`
// gives them a width, and otherwise follow each other in its rows.
void RunGemm(Call& call, Operand x, const Sliding& sliding, const Weights& weights,
             const Epilogue& epilogue, const ResultForm& form, const Operand& out) {
  // With panels this many tiles wide, the work items that a GPU runs in lockstep read only a few
  // cache lines of each operand.
  constexpr int64_t kWidestPanel = 8;
  if (Volume(form.shape) == 0) return;
  const Operand& w = weights.packed;
  x = InQuads(call, x, w.dtype);
  const int64_t rows = x.shape[1] * sliding.y.output.value * sliding.x.output.value;
  const int64_t column_tiles = w.shape[3] / kTileColumns;
  const int64_t panels = CeilDiv(column_tiles, kWidestPanel);
  const int64_t panel_width = CeilDiv(column_tiles, panels);
  const int64_t tiles = w.shape[0] * panels * panel_width * CeilDiv(rows, kTileRows);
  const int shift = SplitKShift(tiles, w.shape[2] / 4, w.shape[1], call.capacity);
  const size_t local_floats = shift > 0 ? kGroupSize * kTileRows * kTileColumns : 4;
  WithEpilogue(call, epilogue, form, out, [&](const EpilogueArgs& fused) {
    call.Run({.kernel = w.half() ? Kernel::kHalfGemm : Kernel::kGemm,
              .weights = weights.buffer.get(),
              .local_bytes = local_floats * sizeof(float)},
             tiles << shift,
             GemmArgs{.in = AsImage(x),
                      .y = sliding.y,
                      .x = sliding.x,
                      .weights_offset = AddressOf(w).offset,
                      .depth_quads = static_cast<int>(w.shape[2] / 4),
                      .rows = static_cast<int>(rows),
                      .columns = static_cast<int>(weights.columns),
                      .column_tiles = static_cast<int>(column_tiles),
                      .panel_width = DivisorOf(panel_width),
                      .row_tiles = DivisorOf(CeilDiv(rows, kTileRows)),
                      .panels = DivisorOf(panels),
                      .tiles = static_cast<int>(tiles),
                      .split_shift = shift,
                      .group_input_stride = static_cast<int>(x.strides[0]),
                      .group_row_stride = form.group_width == 0 ? static_cast<int>(rows) : 0,
                      .group_column_stride = static_cast<int>(form.group_width),
                      .epilogue = fused});
  });
}

// ---- Convolutions

Operand PlanarInput(const Call& call) {
  return call.in[0].rank() == 4 ? call.in[0] : call.in[0].WithAxisAt(1);
}

ResultForm FormOfConvolution(const Call& call, const ir::Window& window, int64_t groups,
                             int64_t group_width) {
  Sizes shape = call.bind(window.output);
  shape.Insert(0, call.in[0].shape[0]);
  shape.push_back(groups * group_width);
  return {shape, call.in[0].rank() - 1, group_width};
}

void Convolve(Call& call, const ir::Conv& op, const Weights& weights, const Epilogue& epilogue) {
  Operand x = PlanarInput(call);
  x.shape[3] /= op.groups;
  x.strides.Insert(0, x.shape[3] * x.strides[3]);
  x.shape.Insert(0, op.groups);
  RunGemm(call, x, SlidingOf(op.window, call.bind), weights, epilogue,
          FormOfConvolution(call, op.window, op.groups, weights.columns), call.out[0]);
}

Step LowerDepthwise(const ir::Conv& op, const ir::Node& node, const Compiler& compiler) {
  Tensor filters = reference::Evaluate(node.inputs[1]);
  const Operand by_tap = ArrangeFilters(OnHost(filters), 1);
  const Sizes shape = {1, by_tap.shape[1], 1, RoundUp(op.groups, 4)};
  const Address weights =
      AddressOf({compiler.constants.Add(PackOnHost<float>(by_tap, DType::kFloat32, shape))});
  return {[op, weights, epilogue = gpu::EpilogueOf(node)](Call& call) {
            const Operand x = InQuads(call, PlanarInput(call), call.in[0].dtype);
            const Sliding sliding = SlidingOf(op.window, call.bind);
            const int64_t x_tiles = CeilDiv(sliding.x.output.value, 4);
            const Quads quads = QuadsOf(x.shape[0] * sliding.y.output.value * x_tiles, op.groups);
            WithEpilogue(call, epilogue, FormOfConvolution(call, op.window, 1, op.groups),
                         call.out[0], [&](const EpilogueArgs& fused) {
                           call.Run({Kernel::kDepthwise}, quads.count,
                                    DepthwiseArgs{AsImage(x), sliding.y, sliding.x, weights, quads,
                                                  DivisorOf(x_tiles), fused});
                         });
          },
          true, "depthwise"};
}

// ---- Matrix products

// With more than one group of weights, the axes of `a` before its last two are the groups.
void Multiply(Call& call, Operand a, const Weights& b, const Epilogue& epilogue,
              const Operand& out) {
  const int64_t groups = b.packed.shape[0];
  const int first_axis = groups > 1 ? a.rank() - 2 : 0;
  if (!RowsAsImage(a, first_axis)) a = Densified(call, a, b.packed.dtype);
  Operand x = *RowsAsImage(a, first_axis);
  const Sliding sliding = {CellByCell(x.shape[1]), CellByCell(x.shape[2])};
  x.shape.Insert(0, groups);
  x.strides.Insert(0, *StrideOf(a, 0, first_axis));
  Sizes shape = a.shape;
  shape.back() = b.columns;
  RunGemm(call, x, sliding, b, epilogue, {shape, a.rank() - 1}, out);
}

void MultiplyVariables(Call& call, Operand a, Operand b, const Epilogue& epilogue,
                       const Operand& out) {
  const int64_t groups = gpu::BroadcastBatches(a, b);
  Multiply(call, a, PackForOneRun(call, b, groups, 1), epilogue, out);
}

}  // namespace

Step Lower(const ir::Conv& op, const ir::Node& node, const Compiler& compiler) {
  const ir::Value* filters = node.inputs[1];
  const Epilogue epilogue = gpu::EpilogueOf(node);
  if (!filters->is_constant) {
    return {[op, epilogue](Call& call) {
      const Operand w = ArrangeFilters(Densified(call, call.in[1], DType::kFloat32), op.groups);
      Convolve(call, op, PackForOneRun(call, w, op.groups, w.shape[1]), epilogue);
    }};
  }
  if (ir::IsDepthwise(op, node)) return LowerDepthwise(op, node, compiler);
  Tensor elements = reference::Evaluate(filters);
  const Weights weights =
      PackConstant(elements, ArrangeFilters(OnHost(elements), op.groups), compiler);
  return {[op, weights, epilogue](Call& call) { Convolve(call, op, weights, epilogue); }, true};
}

Step Lower(const ir::MatMul&, const ir::Node& node, const Compiler& compiler) {
  const ir::Value* b = node.inputs[1];
  const Epilogue epilogue = gpu::EpilogueOf(node);
  const int k = b->rank() - 2;
  if (!b->is_constant || ir::Volume(std::span(b->shape).first(k)) != 1) {
    return {[epilogue](Call& call) {
      MultiplyVariables(call, call.in[0], call.in[1], epilogue, call.out[0]);
    }};
  }
  Tensor matrix =
      reference::Evaluate(b).Reshaped({1, 1, b->shape[k].value(), b->shape[k + 1].value()});
  const Weights weights = PackConstant(matrix, OnHost(matrix), compiler);
  return {[weights, epilogue](Call& call) {
            Multiply(call, call.in[0], weights, epilogue, call.out[0]);
          },
          true};
}

Step Lower(const ir::Attention& op, const ir::Node& node, const Compiler&) {
  return {[scoring = gpu::ScoringOf(op, node), epilogue = gpu::EpilogueOf(node)](Call& call) {
    const Sizes& q = call.in[0].shape;
    const Operand& v = call.in[2];
    const Operand scores = call.Scratch(DType::kFloat32, {q[0], q[1], q[2], v.shape[2]});
    MultiplyVariables(call, call.in[0], call.in[1].WithAxesSwapped(2, 3), scoring, scores);
    RunSoftmax(call, 3, scores, scores);
    const Operand heads = call.Scratch(DType::kFloat32, {q[0], q[1], q[2], v.shape[3]});
    MultiplyVariables(call, scores, v, {}, heads);
    RunMap(call, heads.WithAxesSwapped(1, 2), epilogue, call.out[0]);
  }};
}

}  // namespace skiff::opencl
