// Divides an epilogue between registers and passes, and runs the passes.
#include "backends/cpu/exec/epilogue.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "backends/cpu/host.h"
#include "backends/cpu/int8/plan.h"
#include "ir/graph.h"

namespace skiff::cpu {
namespace {

using ir::Fn;
using Activation = kernels::RegisterEpilogue::Activation;

// A block of this size and one operand (24 KB together) stay in the L1 cache from pass to pass.
constexpr int64_t kBlockFloats = 3072;

// Rows that follow each other without a gap are one long row, with no partial vectors in between.
void JoinRows(kernels::ApplyArgs& args) {
  const auto joins = [&](const kernels::Block& block) {
    return block.data == nullptr || (block.is_scalar && block.pitch == 0) ||
           (block.pitch == args.columns && (!block.is_scalar || args.columns == 1));
  };
  if (args.out_pitch != args.columns || !joins(args.x) || !joins(args.operand) ||
      !joins(args.addend))
    return;
  for (kernels::Block* block : {&args.x, &args.operand, &args.addend})
    block->is_scalar = block->is_scalar && block->pitch == 0;
  args.columns *= std::exchange(args.rows, 1);
}

// Makes a pass of each operation, except that a fake quantisation is a single pass, and so is a
// multiplication with the addition and the clamp after it.
std::vector<Epilogue::Pass> PassesOf(std::span<const ir::EpilogueOp> ops) {
  const auto is = [&](size_t i, Fn fn) { return i < ops.size() && ops[i].function.fn == fn; };
  const auto take = [&] { return std::exchange(ops, ops.subspan(1))[0]; };
  std::vector<Epilogue::Pass> passes;
  while (!ops.empty()) {
    if (const auto quantization = TakeFakeQuantize(ops)) {
      passes.push_back({{}, quantization});
    } else if (is(0, Fn::kMul) && is(1, Fn::kAdd)) {
      Epilogue::Pass pass{{{Fn::kClamp, -INFINITY, INFINITY}, take().operand}};
      pass.addend = take().operand;
      if (is(0, Fn::kClamp)) pass.function = take().function;
      passes.push_back(pass);
    } else {
      passes.push_back({take()});
    }
  }
  return passes;
}

}  // namespace

Epilogue Epilogue::AsPasses(const Source& source, int done) {
  const ir::Epilogue all = ElementwiseOpsOf(source.node);
  std::span<const ir::EpilogueOp> ops = std::span(all).subspan(done);
  if (source.defers_quantization) TakeFinalFakeQuantize(ops);
  return {.passes = PassesOf(ops)};
}

Epilogue Epilogue::StartingInRegisters(const Source& source, int64_t channels, Extras extras) {
  const ir::Node& node = source.node;
  std::span<const ir::EpilogueOp> ops = node.epilogue;
  const std::optional<kernels::QuantizationParams> quantization = TakeFinalFakeQuantize(ops);
  const auto next_is = [&](Fn fn) { return !ops.empty() && ops[0].function.fn == fn; };
  const auto operand = [&] { return node.inputs[ops[0].operand]; };
  const auto is_constant_of = [&](int64_t size) {
    return operand()->is_constant && ir::Volume(operand()->shape) == size &&
           operand()->shape.back() == size;
  };
  const auto take = [&] { return std::exchange(ops, ops.subspan(1))[0]; };

  Epilogue epilogue;
  const auto take_constant = [&] {
    return source.Constant(epilogue.packed_inputs.emplace_back(take().operand));
  };
  const auto take_scalar = [&] { return *take_constant().data<float>(); };
  float* bias = source.store.Allocate(channels + kernels::kMaxLanes);
  epilogue.bias = bias;
  if (next_is(Fn::kAdd) && is_constant_of(1)) {
    std::fill_n(bias, channels, take_scalar());
  } else if (next_is(Fn::kAdd) && is_constant_of(channels)) {
    std::copy_n(take_constant().data<float>(), channels, bias);
  }
  if (extras.gain && next_is(Fn::kMul) && operand()->rank() > 2 &&
      ir::Volume(std::span(operand()->shape).subspan(1)) == channels &&
      operand()->shape.back() == channels) {
    epilogue.gain = take().operand;
  }
  if (next_is(Fn::kAdd) && operand()->shape.back() == channels) epilogue.residual = take().operand;

  kernels::RegisterEpilogue& in_registers = epilogue.in_registers;
  if (next_is(Fn::kClamp) || next_is(Fn::kHardSwish)) {
    const ir::Function function = take().function;
    in_registers.activation =
        function.fn == Fn::kClamp ? Activation::kClamp : Activation::kHardSwish;
    in_registers.alpha = function.alpha;
    in_registers.beta = function.beta;
  }
  if (extras.smooth_activation && in_registers.activation == Activation::kNone && !quantization &&
      (next_is(Fn::kSwish) || next_is(Fn::kGelu))) {
    in_registers.activation = next_is(Fn::kSwish) ? Activation::kSwish : Activation::kGelu;
    in_registers.alpha = take().function.alpha;
  } else {
    while (next_is(Fn::kMul) && is_constant_of(1)) in_registers.scale *= take_scalar();
    if (next_is(Fn::kAdd) && is_constant_of(1)) in_registers.shift = take_scalar();
  }
  in_registers.is_scaled = in_registers.scale != 1 || in_registers.shift != 0;
  epilogue.passes = PassesOf(ops);
  if (quantization && !source.defers_quantization) {
    if (epilogue.passes.empty())
      epilogue.quantization = quantization;
    else
      epilogue.passes.push_back({{}, quantization});
  }
  return epilogue;
}

Bf16Use Epilogue::WithOperands(Bf16Use use) const {
  if (use.result) use.inputs.push_back(residual);
  for (const Pass& pass : passes) use.inputs.insert(use.inputs.end(), {pass.operand, pass.addend});
  return use;
}

Output::Output(const Epilogue& epilogue, const Call& call)
    : epilogue_(epilogue),
      rows_(call.outputs[0].rows()),
      columns_(call.outputs[0].columns()),
      out_(call.outputs[0]),
      passes_have_bf16_(out_.is_bf16()) {
  const Ints& shape = call.outputs[0].shape;
  const auto rows_of = [&](int input) {
    return input < 0 ? Rows() : Rows(call.inputs[input], shape);
  };
  gain_ = rows_of(epilogue.gain);
  residual_ = rows_of(epilogue.residual);
  for (const Epilogue::Pass& pass : epilogue.passes) {
    operands_.push_back(rows_of(pass.operand));
    addends_.push_back(rows_of(pass.addend));
    passes_have_bf16_ =
        passes_have_bf16_ || operands_.back().is_bf16() || addends_.back().is_bf16();
  }
}

double Output::PassCycles() const {
  constexpr double kCyclesPerPass = 4;  // An estimate, the same for every function.
  return kCyclesPerPass * epilogue_.passes.size();
}

Output::Run Output::At(const ThreadContext& context, int64_t row, int64_t column) const {
  const Rows::Run out = out_.At(context, row);
  Run run{{out.data + out_.WordOf(column), out_.pitch(), epilogue_.in_registers, out_.is_bf16()},
          out.count};
  if (epilogue_.quantization) run.target.epilogue.quantization = &*epilogue_.quantization;
  if (epilogue_.gain >= 0) {
    const Rows::Run gain = gain_.At(context, row);
    run.gain = gain.data + column;
    run.count = std::min(run.count, gain_.pitch() == 0 ? gain.count : 1);
  }
  if (epilogue_.residual >= 0) {
    const Rows::Run residual = residual_.At(context, row);
    run.target.epilogue.residual = residual.data + residual_.WordOf(column);
    run.target.epilogue.is_residual_bf16 = residual_.is_bf16();
    run.target.epilogue.residual_pitch = residual_.pitch();
    run.count = std::min(run.count, residual.count);
  }
  return run;
}

void Output::ApplyPasses(const ThreadContext& context, Range rows, Range columns,
                         const Rows* x) const {
  if (epilogue_.passes.empty()) return;
  if (passes_have_bf16_ || (x != nullptr && x->is_bf16()))
    return ApplyPassesInBf16(context, rows, columns, x != nullptr ? *x : out_);
  const auto apply = Kernels().apply;
  const int64_t block_rows = epilogue_.passes.size() == 1
                                 ? rows.size()
                                 : std::max<int64_t>(1, kBlockFloats / columns.size());
  for (int64_t first = rows.begin; first < rows.end; first += block_rows) {
    const int64_t end = std::min(rows.end, first + block_rows);
    for (size_t i = 0; i < epilogue_.passes.size(); ++i) {
      const Epilogue::Pass& pass = epilogue_.passes[i];
      for (int64_t row = first; row < end;) {
        const Rows::Run out = out_.At(context, row);
        kernels::ApplyArgs args{&pass.function,
                                {out.data + columns.begin, out_.pitch()},
                                {},
                                out.data + columns.begin,
                                out_.pitch(),
                                std::min(end - row, out.count),
                                columns.size(),
                                pass.quantization ? &*pass.quantization : nullptr};
        const auto block_of = [&](const Rows& source) {
          const Rows::Run run = source.At(context, row);
          args.rows = std::min(args.rows, run.count);
          return kernels::Block{run.data + (source.is_scalar() ? 0 : columns.begin), source.pitch(),
                                source.is_scalar()};
        };
        if (i == 0 && x != nullptr) args.x = block_of(*x);
        if (pass.operand >= 0) args.operand = block_of(operands_[i]);
        if (pass.addend >= 0) args.addend = block_of(addends_[i]);
        if (pass.operand_first) std::swap(args.x, args.operand);
        row += args.rows;
        JoinRows(args);
        apply(args);
      }
    }
  }
}

void Output::ApplyPassesInBf16(const ThreadContext& context, Range rows, Range columns,
                               const Rows& x) const {
  constexpr int64_t kFloats = 2048;
  // NOLINTNEXTLINE(*-c-arrays): it needs no initial value.
  alignas(kAlignment) float copies[3][kFloats];
  for (int64_t column = columns.begin; column < columns.end; column += kFloats) {
    const int64_t width = std::min(kFloats, columns.end - column);
    for (int64_t row = rows.begin, count = 0; row < rows.end; row += count) {
      const Rows::Run out = out_.At(context, row);
      count = std::min({kFloats / width, rows.end - row, out.count, x.At(context, row).count});
      for (size_t i = 0; i < epilogue_.passes.size(); ++i) {
        if (epilogue_.passes[i].operand >= 0)
          count = std::min(count, operands_[i].At(context, row).count);
        if (epilogue_.passes[i].addend >= 0)
          count = std::min(count, addends_[i].At(context, row).count);
      }
      const auto floats_of = [&](const Rows& source, float* copy) {
        const float* data =
            source.At(context, row).data + (source.is_scalar() ? 0 : source.WordOf(column));
        if (!source.is_bf16()) return kernels::Block{data, source.pitch(), source.is_scalar()};
        Kernels().bf16.widen({data, source.pitch(), copy, width, count, width});
        return kernels::Block{copy, width};
      };
      float* result = out_.is_bf16() ? copies[0] : out.data + column;
      const int64_t pitch = out_.is_bf16() ? width : out_.pitch();
      for (size_t i = 0; i < epilogue_.passes.size(); ++i) {
        const Epilogue::Pass& pass = epilogue_.passes[i];
        kernels::ApplyArgs args{&pass.function,
                                i == 0 ? floats_of(x, copies[0]) : kernels::Block{result, pitch},
                                {},
                                result,
                                pitch,
                                count,
                                width,
                                pass.quantization ? &*pass.quantization : nullptr};
        if (pass.operand >= 0) args.operand = floats_of(operands_[i], copies[1]);
        if (pass.addend >= 0) args.addend = floats_of(addends_[i], copies[2]);
        if (pass.operand_first) std::swap(args.x, args.operand);
        JoinRows(args);
        Kernels().apply(args);
      }
      if (out_.is_bf16())
        Kernels().bf16.narrow({result, pitch, out.data + column / 2, out_.pitch(), count, width});
    }
  }
}

}  // namespace skiff::cpu
