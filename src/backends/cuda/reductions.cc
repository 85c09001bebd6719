// Chooses and launches the kernels that work along axes.
#include "backends/cuda/reductions.h"

#include <algorithm>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/kernels/excite.h"
#include "backends/cuda/kernels/pictures.h"

namespace skiff::cuda {
namespace {

using Kind = ir::Reduce::Kind;

constexpr int kRowsOfPart = 512;

ReductionArgs::Kind ReductionKind(Kind kind) {
  static_assert(static_cast<int>(ReductionArgs::Kind::kMin) == static_cast<int>(Kind::kMin));
  return static_cast<ReductionArgs::Kind>(kind);
}

// Sums the rows part by part, and leaves `args` to add up the parts.
void SumParts(Call& call, SumRows& args, int part_rows) {
  SumRows first = args;
  first.parts = static_cast<int>(std::min<int64_t>(CeilDiv(args.rows, part_rows), 128));
  first.divisor = 1;
  Operand parts = call.Scratch(
      DType::kFloat32, {int64_t{args.groups} * first.parts, RoundUp(args.columns, kVectorSize)});
  parts.shape[1] = args.columns;
  args.in = first.epilogue.out = *AsMatrix(parts, 1);
  args.rows = first.parts;
  Launch(call.queue, first);
}

// Sums each column of a matrix, as a global average pool does. A long sum is taken in two rounds,
// so that the first has enough blocks to fill the device.
void SumDownRows(Call& call, SumRows args, int column_axis, const Operand& out) {
  if (args.rows > (args.in.type.bytes() < 4 && args.in.aligned ? 2 : 1) * kRowsOfPart) {
    SumParts(call, args, kRowsOfPart);
  }
  WithEpilogue(call, {}, {out.shape, column_axis}, out, [&](const EpilogueArgs& fused) {
    args.epilogue = fused;
    Launch(call.queue, args);
  });
}

ExciteArgs::Functions FunctionsOf(std::span<const ir::Function> functions) {
  static_assert(ExciteArgs::Functions::kMost == gpu::ExciteOp::kMostFunctions);
  ExciteArgs::Functions list = {static_cast<int>(functions.size())};
  std::ranges::copy(functions, list.at);
  return list;
}

}  // namespace

void RunReduction(Call& call, ReductionArgs args, int axis, const Operand& in, const Operand& out,
                  const Operand& indices) {
  Sizes starts = in.shape;
  starts[axis] = 1;
  args.space = Place(starts, {{in, args.in}, {out, args.out}, {indices, args.indices}});
  args.extent = static_cast<int>(in.shape[axis]);
  args.backwards = call.queue.backwards;
  args.in_stride = static_cast<int>(in.strides[axis]);
  args.out_stride = static_cast<int>(out.strides[axis]);
  Launch(call.queue, args);
}

void RunReduce(Call& call, Kind kind, int first, int end, const Operand& in, const Operand& out) {
  const auto count = [&](int from, int to) {
    return static_cast<int>(Volume(std::span(in.shape).subspan(from, to - from)));
  };
  const int rows = count(first, end);
  const int columns = count(end, in.rank());
  if (in.holds_floats() && (kind == Kind::kSum || kind == Kind::kMean) && columns >= kVectorSize &&
      rows >= 16) {
    if (const std::optional<Matrix> matrix = AsMatrix(in, end)) {
      const float divisor = kind == Kind::kMean ? rows : 1;
      return SumDownRows(call, {*matrix, count(0, first), rows, 1, columns, divisor}, end, out);
    }
  }
  const Operand x = StrideOf(in, first, end) ? in : Densified(call, in, in.dtype, in.scale);
  RunReduction(call, {ReductionArgs::Work::kReduce, ReductionKind(kind)}, first,
               WithAxesMerged(x, first, end), out);
}

void RunSoftmax(Call& call, int axis, const Operand& in, const Operand& out) {
  RunReduction(call, {ReductionArgs::Work::kSoftmax}, axis, in, out);
}

Step Lower(const gpu::ExciteOp& op, const Compiler& compiler) {
  // One block sums an image of up to this size sooner than another launch would.
  constexpr int64_t kMostBytes = 192 << 10;
  const auto upload = [&](const Tensor& weights) {
    return static_cast<const float*>(compiler.constants.Upload(weights));
  };
  const ExciteArgs gate = {.weights = {upload(op.squeeze), upload(op.excite)},
                           .hidden = static_cast<int>(op.excite.shape()[0]),
                           .outputs = static_cast<int>(op.outputs),
                           .of_means = FunctionsOf(op.of_means),
                           .activation = FunctionsOf(op.activation)};
  return {[gate, epilogue = op.epilogue](Call& call) {
            const Operand& x = call.in[0];
            std::optional<Matrix> in = AsMatrix(x, 3);
            if (!in) in = AsMatrix(Densified(call, x, DType::kFloat32), 3);
            const int64_t cells = x.shape[1] * x.shape[2];
            ExciteArgs args = gate;
            args.mean = {*in, static_cast<int>(x.shape[0]), static_cast<int>(cells),
                         1,   static_cast<int>(x.shape[3]), static_cast<float>(cells)};
            if (BytesOf(x.dtype, {cells, x.shape[3]}) >
                kMostBytes / (in->type.bytes() < 4 && in->aligned ? 1 : 4))
              SumParts(call, args.mean, kRowsOfPart);
            const Operand& out = call.out[0];
            WithEpilogue(call, epilogue, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
              args.mean.epilogue = fused;
              Launch(call.queue, args);
            });
          },
          true};
}

Step Lower(const ir::Scan& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    RunReduction(call, {ReductionArgs::Work::kScan, ReductionKind(op.kind)}, op.axis, call.in[0],
                 call.out[0]);
  }};
}

Step Lower(const ir::BestClass&, const ir::Node&, const Compiler&) {
  return {[](Call& call) {
    const Operand& logits = call.in[0];
    const Operand& scores = call.out[0];
    Launch(call.queue,
           BestClassArgs{logits.data, logits.dtype, static_cast<float*>(scores.data),
                         static_cast<int64_t*>(call.out[1].data), static_cast<int>(scores.size()),
                         static_cast<int>(logits.shape.back()),
                         static_cast<int>(*StrideOf(logits, 0, logits.rank() - 1))});
  }};
}

Step Lower(const ir::LayerNorm& op, const ir::Node& node, const Compiler&) {
  return {[op, epilogue = EpilogueOf(node)](Call& call) {
    const Operand& x = call.in[0];
    const int axis = x.rank() - 1;
    std::optional<Matrix> in = AsMatrix(x, axis);
    if (!in) in = AsMatrix(Densified(call, x, x.dtype, x.scale), axis);
    WithEpilogue(call, epilogue, {x.shape, axis}, call.out[0], [&](const EpilogueArgs& fused) {
      Launch(call.queue, LayerNormArgs{*in, static_cast<int>(x.size() / x.shape[axis]),
                                       static_cast<int>(x.shape[axis]), op.epsilon, fused});
    });
  }};
}

}  // namespace skiff::cuda
