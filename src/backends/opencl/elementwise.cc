// Encodes epilogues for the kernels, and records the maps, copies, pads, gathers and resizes.
#include "backends/opencl/elementwise.h"

#include <algorithm>
#include <array>

#include "base/dtype.h"

namespace skiff::opencl {
namespace {

// Views `x`, broadcast, as the matrix of `form`. Returns nothing if the strides do not allow it.
std::optional<Matrix> MatrixOf(const Operand& x, const ResultForm& form) {
  std::optional<Matrix> matrix = AsMatrix(x.BroadcastTo(form.shape), form.column_axis);
  if (matrix && form.group_width % 4 != 0) matrix->is_aligned = false;
  return matrix;
}

void RunElements(Call& call, Kernel kernel, FunctionArgs args, std::span<const Operand> in,
                 const Operand& out) {
  std::vector<Operand> arrays = {out};
  arrays.insert(arrays.end(), in.begin(), in.end());
  args.space = SpaceOf(out.shape, arrays);
  args.arity = static_cast<int>(in.size());
  call.Run({kernel}, out.size(), args);
}

// Does the same, but first copies `x` if its strides do not allow it.
Matrix ReadableMatrixOf(Call& call, const Operand& x, const ResultForm& form) {
  if (const std::optional<Matrix> matrix = MatrixOf(x, form)) return *matrix;
  const Operand dense = call.Scratch(x.dtype, form.shape);
  RunElements(call, Kernel::kCopy, {}, std::array{x}, dense);
  return *MatrixOf(dense, form);
}

EpilogueArgs Encode(Call& call, std::span<const EpilogueOp> epilogue, const ResultForm& form,
                    const Operand& out) {
  EpilogueArgs fused = {*MatrixOf(out, form)};
  for (const EpilogueOp& op : epilogue) {
    EncodedOp& encoded = fused.ops[fused.op_count++];
    const auto [fn, alpha, beta] = op.function;
    const int kind = op.operand < 0 ? kNoOperand : op.scalar ? kScalarOperand : kMatrixOperand;
    encoded = {static_cast<int>(fn), alpha, beta, kind, op.scalar.value_or(0), op.operand_first};
    if (kind == kMatrixOperand) encoded.operand = ReadableMatrixOf(call, call.in[op.operand], form);
  }
  return fused;
}

void LaunchMap(Call& call, const Matrix& in, const ResultForm& form, const EpilogueArgs& fused) {
  const std::span shape(form.shape);
  const Quads quads =
      QuadsOf(Volume(shape.first(form.column_axis)), Volume(shape.subspan(form.column_axis)));
  call.Run({Kernel::kMap}, CeilDiv(quads.count, 4), MapArgs{quads, in, fused});
}

}  // namespace

void WithEpilogue(Call& call, std::span<const EpilogueOp> epilogue, const ResultForm& form,
                  const Operand& out, const std::function<void(const EpilogueArgs&)>& launch) {
  const bool same_shape = form.shape == out.shape;
  if (same_shape && epilogue.size() <= kMaxOps && MatrixOf(out, form))
    return launch(Encode(call, epilogue, form, out));
  const size_t taken = same_shape ? std::min<size_t>(epilogue.size(), kMaxOps) : 0;
  const Operand partial = call.Scratch(DType::kFloat32, form.shape);
  launch(Encode(call, epilogue.first(taken), form, partial));
  RunMap(call, partial, epilogue.subspan(taken), out);
}

void RunMap(Call& call, const Operand& x, std::span<const EpilogueOp> epilogue,
            const Operand& out) {
  const ResultForm form = {out.shape, ColumnAxisOfMap(x, epilogue, call.in, out)};
  if (epilogue.empty() && !(MatrixOf(x, form) && MatrixOf(out, form)))
    return RunElements(call, Kernel::kCopy, {}, std::array{x}, out);
  const Matrix in = ReadableMatrixOf(call, x, form);
  WithEpilogue(call, epilogue, form, out,
               [&](const EpilogueArgs& fused) { LaunchMap(call, in, form, fused); });
}

void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out) {
  using enum ir::Fn;
  const auto [fn, alpha, beta] = function;
  FunctionArgs args = {.fn = static_cast<int>(fn), .alpha = alpha, .beta = beta};
  if (!IsFloat(in[0].dtype) && (fn == kDiv || fn == kFloorDiv || fn == kMod))
    args.sink = call.Sink();
  RunElements(call, fn == kSelect ? Kernel::kCopy : Kernel::kApply, args, in, out);
}

void RunCopy(Call& call, const Operand& from, const Operand& to) {
  if (IsFloat(from.dtype) && IsFloat(to.dtype)) return RunMap(call, from, {}, to);
  RunElements(call, Kernel::kCopy, {}, std::array{from}, to);
}

void RunIota(Call& call, const Operand& out) { RunElements(call, Kernel::kCopy, {}, {}, out); }

void RunExtents(Call& call, const Ints& elements, const Operand& out) {
  RunCopy(call, call.Table(DType::kInt64, out.shape, elements.data()), out);
}

void RunPad(Call& call, const Operand& in, const Sizes& before, ir::Pad::Mode mode, double value,
            const Operand& out) {
  const DType dtype = out.half() ? DType::kFloat32 : out.dtype;
  const Operand constant = VisitType(dtype, [&]<typename T>(T) {
    const T element = ConvertElement<T>(value);
    return call.Table(dtype, {}, &element);
  });
  static_assert(kPadCircular == static_cast<int>(ir::Pad::Mode::kCircular));
  PadArgs args = {{static_cast<int>(out.size()), out.rank()}, static_cast<int>(mode)};
  Sizes in_strides;
  Sizes out_strides;
  for (int i = 0; i < out.rank(); ++i) {
    const int axis = out.rank() - 1 - i;
    args.space.extents[i] = DivisorOf(out.shape[axis]);
    args.before[i] = static_cast<int>(before[axis]);
    args.input_extents[i] = static_cast<int>(in.shape[axis]);
    in_strides.push_back(in.strides[axis]);
    out_strides.push_back(out.strides[axis]);
  }
  args.space.arrays[0] = ArrayOf(out, out_strides);
  args.space.arrays[1] = ArrayOf(in, in_strides);
  args.space.arrays[2] = ArrayOf(constant, {});
  call.Run({Kernel::kPad}, out.size(), args);
}

void RunGather(Call& call, const Operand& starts, const gpu::Run& axis, const Operand& indices,
               const Operand& out) {
  call.Run({Kernel::kGather}, out.size(),
           GatherArgs{SpaceOf(out.shape, std::array{out, starts, indices}),
                      static_cast<int>(axis.extent), static_cast<int>(axis.stride), call.Sink()});
}

void RunSample(Call& call, const gpu::Sampler& sampler) {
  const Operand& out = sampler.out;
  const std::vector<int32_t> words = sampler.Table();
  const Address table = AddressOf(call.Table(DType::kInt32, {std::ssize(words)}, words.data()));
  const auto word = [&](size_t index) {
    return Address{table.space, static_cast<unsigned>(table.offset + index * sizeof(int32_t))};
  };
  const size_t starts = sampler.StartsInTable();
  const AxisTable y = {DivisorOf(out.shape[1]), word(starts), word(0)};
  const AxisTable x = {DivisorOf(out.shape[2]), word(starts + sampler.y.starts.size()),
                       word(2 * sampler.y.taps.size())};
  const Image in = AsImage(InQuads(call, sampler.in, sampler.in.dtype));
  const Quads quads = QuadsOf(out.size() / out.shape[3], out.shape[3]);
  WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
    call.Run({Kernel::kSample}, CeilDiv(quads.count, 4),
             SampleArgs{in, y, x, sampler.max, sampler.average, quads, fused.out});
  });
}

Operand Densified(Call& call, const Operand& x, DType dtype) {
  const Operand dense = call.Scratch(dtype, x.shape);
  RunCopy(call, x, dense);
  return dense;
}

Operand Padded(Call& call, const Operand& x, DType dtype, const Sizes& shape) {
  if (shape == x.shape) return Densified(call, x, dtype);
  const Operand padded = call.Scratch(dtype, shape);
  RunPad(call, x, Ints(x.rank()), ir::Pad::Mode::kConstant, 0, padded);
  return padded;
}

Operand InQuads(Call& call, const Operand& x, DType dtype) {
  const int last = x.rank() - 1;
  Sizes strides = x.BroadcastTo(x.shape).strides;
  strides.back() = x.shape[last];
  if (x.dtype == dtype && x.strides[last] == 1 && IsAligned(x, strides)) return x;
  Sizes shape = x.shape;
  shape.back() = RoundUp(shape.back(), 4);
  const std::optional<Matrix> in = AsMatrix(x, last);
  if (!in) return Padded(call, x, dtype, shape);
  // A map reads zeros past the end of a row, and an aligned matrix is written in whole quads.
  const Operand copy = call.Scratch(dtype, shape);
  LaunchMap(call, *in, {x.shape, last}, {*AsMatrix(copy, last)});
  return copy;
}

}  // namespace skiff::opencl
