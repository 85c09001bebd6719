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
    in_registers.activation = function.fn == Fn::kClamp
                                  ? kernels::RegisterEpilogue::Activation::kClamp
                                  : kernels::RegisterEpilogue::Activation::kHardSwish;
    in_registers.alpha = function.alpha;
    in_registers.beta = function.beta;
  }
  while (next_is(Fn::kMul) && is_constant_of(1)) in_registers.scale *= take_scalar();
  if (next_is(Fn::kAdd) && is_constant_of(1)) in_registers.shift = take_scalar();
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

Output::Output(const Epilogue& epilogue, const Call& call)
    : epilogue_(epilogue),
      rows_(call.outputs[0].rows()),
      columns_(call.outputs[0].columns()),
      out_(call.outputs[0]) {
  const Ints& shape = call.outputs[0].shape;
  const auto rows_of = [&](int input) {
    return input < 0 ? Rows() : Rows(call.inputs[input], shape);
  };
  gain_ = rows_of(epilogue.gain);
  residual_ = rows_of(epilogue.residual);
  for (const Epilogue::Pass& pass : epilogue.passes) {
    operands_.push_back(rows_of(pass.operand));
    addends_.push_back(rows_of(pass.addend));
  }
}

double Output::PassCycles() const {
  constexpr double kCyclesPerPass = 4;  // An estimate, the same for every function.
  return kCyclesPerPass * epilogue_.passes.size();
}

Output::Run Output::At(const ThreadContext& context, int64_t row, int64_t column) const {
  const Rows::Run out = out_.At(context, row);
  Run run{{out.data + column, out_.pitch(), epilogue_.in_registers}, out.count};
  if (epilogue_.quantization) run.target.epilogue.quantization = &*epilogue_.quantization;
  if (epilogue_.gain >= 0) {
    const Rows::Run gain = gain_.At(context, row);
    run.gain = gain.data + column;
    run.count = std::min(run.count, gain_.pitch() == 0 ? gain.count : 1);
  }
  if (epilogue_.residual >= 0) {
    const Rows::Run residual = residual_.At(context, row);
    run.target.epilogue.residual = residual.data + column;
    run.target.epilogue.residual_pitch = residual_.pitch();
    run.count = std::min(run.count, residual.count);
  }
  return run;
}

void Output::ApplyPasses(const ThreadContext& context, Range rows, Range columns,
                         const Rows* x) const {
  if (epilogue_.passes.empty()) return;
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

}  // namespace skiff::cpu
