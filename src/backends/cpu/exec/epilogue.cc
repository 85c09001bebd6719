#include "backends/cpu/exec/epilogue.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "backends/cpu/gemm/quantized.h"
#include "backends/cpu/host.h"
#include "ir/graph.h"

namespace skiff::cpu {
namespace {

using ir::Fn;

// A block that, with one operand, stays in the first-level cache from step to step.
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

std::vector<Epilogue::Pass> TailOf(const ir::Node& node, std::span<const ir::EpilogueOp> steps) {
  const auto is = [&](size_t i, Fn fn) { return i < steps.size() && steps[i].function.fn == fn; };
  const auto take = [&] { return std::exchange(steps, steps.subspan(1))[0]; };
  std::vector<Epilogue::Pass> tail;
  while (!steps.empty()) {
    if (const auto rounding = TakeRounding(node, steps)) {
      tail.push_back({{}, rounding});
    } else if (is(0, Fn::kMul) && is(1, Fn::kAdd)) {
      Epilogue::Pass pass{{{Fn::kClamp, -INFINITY, INFINITY}, take().operand}};
      pass.addend = take().operand;
      if (is(0, Fn::kClamp)) pass.function = take().function;
      tail.push_back(pass);
    } else {
      tail.push_back({take()});
    }
  }
  return tail;
}

}  // namespace

Epilogue Epilogue::AllTail(const Source& source, int done) {
  const ir::Epilogue all = ElementwiseOpsOf(source.node);
  std::span<const ir::EpilogueOp> steps = std::span(all).subspan(done);
  if (source.skips_rounding) TakeFinalRounding(source.node, steps);
  return {.tail = TailOf(source.node, steps)};
}

Epilogue Epilogue::WithHead(Source& source, int64_t channels, Extras extras) {
  const ir::Node& node = source.node;
  std::span<const ir::EpilogueOp> steps = node.epilogue;
  const std::optional<kernels::Rounding> rounding = TakeFinalRounding(node, steps);
  const auto next_is = [&](Fn fn) { return !steps.empty() && steps[0].function.fn == fn; };
  const auto operand = [&] { return node.inputs[steps[0].operand]; };
  const auto is_constant_of = [&](int64_t size) {
    return operand()->is_constant && ir::Volume(operand()->shape) == size &&
           operand()->shape.back() == size;
  };
  const auto take = [&] { return std::exchange(steps, steps.subspan(1))[0]; };
  const auto take_scalar = [&] { return *source.Pack(take().operand).data<float>(); };

  Epilogue epilogue;
  float* bias = source.store.Allocate(channels + kernels::kMaxLanes);
  epilogue.bias = bias;
  if (next_is(Fn::kAdd) && is_constant_of(1)) {
    std::fill_n(bias, channels, take_scalar());
  } else if (next_is(Fn::kAdd) && is_constant_of(channels)) {
    std::copy_n(source.Pack(take().operand).data<float>(), channels, bias);
  }
  if (extras.gain && next_is(Fn::kMul) && operand()->rank() > 2 &&
      ir::Volume(std::span(operand()->shape).subspan(1)) == channels &&
      operand()->shape.back() == channels) {
    epilogue.gain = take().operand;
  }
  if (next_is(Fn::kAdd) && operand()->shape.back() == channels) epilogue.residual = take().operand;

  kernels::Head& head = epilogue.head;
  if (next_is(Fn::kClamp) || next_is(Fn::kHardSwish)) {
    const ir::Function function = take().function;
    head.activation = function.fn == Fn::kClamp ? kernels::Head::Activation::kClamp
                                                : kernels::Head::Activation::kHardSwish;
    head.alpha = function.alpha;
    head.beta = function.beta;
  }
  while (next_is(Fn::kMul) && is_constant_of(1)) head.scale *= take_scalar();
  if (next_is(Fn::kAdd) && is_constant_of(1)) head.shift = take_scalar();
  head.is_scaled = head.scale != 1 || head.shift != 0;
  epilogue.tail = TailOf(node, steps);
  if (rounding && extras.bytes && source.wanted_type != DType::kFloat32 && epilogue.tail.empty()) {
    source.writes_bytes = epilogue.writes_bytes = true;
    epilogue.rounding = rounding;
    epilogue.rounding->byte_zero = source.wanted_type == DType::kUInt8 ? 128 : 0;
  } else if (rounding && !source.skips_rounding) {
    if (epilogue.tail.empty())
      epilogue.rounding = rounding;
    else
      epilogue.tail.push_back({{}, rounding});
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
  for (const Epilogue::Pass& step : epilogue.tail) {
    operands_.push_back(rows_of(step.operand));
    addends_.push_back(rows_of(step.addend));
  }
}

double Output::TailCycles() const { return 4.0 * epilogue_.tail.size(); }

Output::Run Output::At(const Lane& lane, int64_t row, int64_t column) const {
  const Rows::Run out = out_.At(lane, row);
  Run run{{out.data + (epilogue_.writes_bytes ? column / 4 : column), out_.pitch(), epilogue_.head},
          out.count};
  if (epilogue_.rounding)
    (epilogue_.writes_bytes ? run.target.to_bytes : run.target.head.rounding) =
        &*epilogue_.rounding;
  if (epilogue_.gain >= 0) {
    const Rows::Run gain = gain_.At(lane, row);
    run.gain = gain.data + column;
    run.count = std::min(run.count, gain_.pitch() == 0 ? gain.count : 1);
  }
  if (epilogue_.residual >= 0) {
    const Rows::Run residual = residual_.At(lane, row);
    run.target.head.residual = residual.data + column;
    run.target.head.residual_pitch = residual_.pitch();
    run.count = std::min(run.count, residual.count);
  }
  return run;
}

void Output::ApplyTail(const Lane& lane, Range rows, Range columns, const Rows* x) const {
  if (epilogue_.tail.empty()) return;
  const auto apply = Kernels().apply;
  const int64_t block_rows = epilogue_.tail.size() == 1
                                 ? rows.size()
                                 : std::max<int64_t>(1, kBlockFloats / columns.size());
  for (int64_t first = rows.begin; first < rows.end; first += block_rows) {
    const int64_t end = std::min(rows.end, first + block_rows);
    for (size_t i = 0; i < epilogue_.tail.size(); ++i) {
      const Epilogue::Pass& step = epilogue_.tail[i];
      for (int64_t row = first; row < end;) {
        const Rows::Run out = out_.At(lane, row);
        kernels::ApplyArgs args{&step.function,
                                {out.data + columns.begin, out_.pitch()},
                                {},
                                out.data + columns.begin,
                                out_.pitch(),
                                std::min(end - row, out.count),
                                columns.size(),
                                step.rounding ? &*step.rounding : nullptr};
        const auto block_of = [&](const Rows& source) {
          const Rows::Run run = source.At(lane, row);
          args.rows = std::min(args.rows, run.count);
          return kernels::Block{run.data + (source.is_scalar() ? 0 : columns.begin), source.pitch(),
                                source.is_scalar()};
        };
        if (i == 0 && x != nullptr) args.x = block_of(*x);
        if (step.operand >= 0) args.operand = block_of(operands_[i]);
        if (step.addend >= 0) args.addend = block_of(addends_[i]);
        if (step.operand_first) std::swap(args.x, args.operand);
        row += args.rows;
        JoinRows(args);
        apply(args);
      }
    }
  }
}

}  // namespace skiff::cpu
