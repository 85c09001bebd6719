#include "backends/cuda/epilogue.h"

#include <algorithm>
#include <array>

namespace skiff::cuda {
namespace {

using ir::Fn;
using Op = Tail::Op;

std::optional<Tail::Step> StepOfFunction(const ir::Function& function) {
  const auto [fn, a, b] = function;
  switch (fn) {
    case Fn::kClamp:
      return a <= b ? std::optional<Tail::Step>({Op::kClamp, 0, a, b}) : std::nullopt;
    case Fn::kHardSigmoid:
      return {{Op::kHardSigmoid, 0, a, b}};
    case Fn::kHardSwish:
      return {{Op::kHardSwish, 0, a, b}};
    case Fn::kLeakyRelu:
      return {{Op::kLeakyRelu, 0, a}};
    case Fn::kSigmoid:
      return {{Op::kSigmoid, 0, 1}};
    case Fn::kSwish:
      return {{Op::kSwish, 0, a}};
    case Fn::kGelu:
      return {{Op::kGelu}};
    default:
      return {};
  }
}

// Appends links to a tail for as long as they fit.
class TailBuilder {
 public:
  TailBuilder(const Call& call, const ResultForm& form) : call_(call), form_(form) {}

  size_t Append(std::span<const Link> chain) {
    return std::ranges::find_if_not(chain, [&](const Link& link) { return Append(link); }) -
           chain.begin();
  }

  std::optional<Matrix> MatrixOf(const Operand& x) const {
    std::optional<Matrix> matrix = AsMatrix(x.BroadcastTo(form_.shape), form_.column_axis);
    if (matrix && form_.group_width % kLanes != 0) matrix->aligned = false;
    return matrix;
  }

  const Tail& Into(const Operand& out) {
    tail_.out = *MatrixOf(out);
    return tail_;
  }

 private:
  bool Append(const Link& link) {
    const Fn fn = link.function.fn;
    if (link.operand < 0) {
      const std::optional<Tail::Step> step = StepOfFunction(link.function);
      return step && Push(*step);
    }
    if (fn != Fn::kAdd && fn != Fn::kSub && fn != Fn::kMul) return false;
    const float own_sign = fn == Fn::kSub && link.operand_first ? -1 : 1;
    const float other_sign = fn == Fn::kSub && !link.operand_first ? -1 : 1;
    if (link.scalar) {
      return fn == Fn::kMul ? Push({Op::kAffine, 0, *link.scalar, -0.0F})
                            : AddScalar(own_sign, other_sign * *link.scalar);
    }
    const Operand& operand = call_.in[link.operand];
    const std::optional<Matrix> matrix = MatrixOf(operand);
    if (!matrix) return false;
    if (operand.is_constant && TakeAsLeading(fn, *matrix)) return true;
    if (fn == Fn::kAdd && TakeAsResidual(operand, *matrix)) return true;
    if (operands_ == Tail::kMaxOperands ||
        !Push({fn == Fn::kMul ? Op::kMultiply : Op::kAdd, operands_, own_sign, other_sign})) {
      return false;
    }
    tail_.operands[operands_++] = *matrix;
    return true;
  }

  bool Push(const Tail::Step& step) {
    if (tail_.step_count == Tail::kMaxSteps) return false;
    tail_.steps[tail_.step_count++] = step;
    return true;
  }

  bool AddScalar(float own_sign, float addend) {
    Tail::Step& last = tail_.steps[std::max(tail_.step_count - 1, 0)];
    if (tail_.step_count == 0 || last.op != Op::kAffine || last.b != 0)
      return Push({Op::kAffine, 0, own_sign, addend});
    last = {Op::kAffine, 0, own_sign * last.a, addend};
    return true;
  }

  bool TakeAsLeading(Fn fn, const Matrix& matrix) {
    if (tail_.step_count > 0 || tail_.bias != nullptr || fn == Fn::kSub || !matrix.aligned ||
        matrix.inner_stride != 0 || matrix.outer_stride != 0) {
      return false;
    }
    const float*& slot = fn == Fn::kAdd ? tail_.bias : tail_.scale;
    if (slot != nullptr || (fn == Fn::kMul && form_.residual)) return false;
    slot = static_cast<const float*>(matrix.data);
    return true;
  }

  bool TakeAsResidual(const Operand& operand, const Matrix& matrix) {
    const int64_t columns = Volume(std::span(form_.shape).subspan(form_.column_axis));
    if (operand.dtype != form_.residual || tail_.residual.data != nullptr || !matrix.aligned ||
        columns % kLanes != 0 || !Push({Op::kAddResidual})) {
      return false;
    }
    tail_.residual = matrix;
    return true;
  }

  const Call& call_;
  const ResultForm& form_;
  Tail tail_;
  uint8_t operands_ = 0;
};

void CopyElements(Call& call, const Operand& from, const Operand& to) {
  Copy args;
  args.space = Place(to.shape, {{from, args.in}, {to, args.out}});
  args.vectors = from.data != nullptr && WidenToVectors(args.space, args.in, args.out);
  Launch(call.queue, args);
}

}  // namespace

void WithTail(Call& call, const Chain& chain, const ResultForm& form, const Operand& out,
              const std::function<void(const Tail&)>& launch) {
  TailBuilder tail(call, form);
  const bool same_shape = form.shape == out.shape;
  const size_t taken = same_shape ? tail.Append(chain) : 0;
  if (same_shape && taken == chain.size() && tail.MatrixOf(out)) return launch(tail.Into(out));
  const Operand partial = call.Scratch(DType::kFloat32, form.shape);
  launch(tail.Into(partial));
  RunChain(call, partial, std::span(chain).subspan(taken), out);
}

void RunChain(Call& call, const Operand& x, std::span<const Link> chain, const Operand& out) {
  Operand current = x;
  std::optional<Operand> partial;
  do {
    const ResultForm form = {out.shape, ColumnAxisOfMap(current, chain, call.in, out)};
    TailBuilder tail(call, form);
    const std::optional<Matrix> source = tail.MatrixOf(current);
    const size_t taken = source && tail.MatrixOf(out) ? tail.Append(chain) : 0;
    if (chain.empty() && !(source && source->aligned && tail.MatrixOf(out)))
      return CopyElements(call, current, out);

    const std::span<const Link> rest = chain.subspan(chain.empty() || taken > 0 ? taken : 1);
    if (!rest.empty() && !partial) partial = call.Scratch(DType::kFloat32, out.shape);
    const Operand& target = rest.empty() ? out : *partial;
    if (chain.empty() || taken > 0) {
      const int64_t columns = Volume(std::span(out.shape).subspan(form.column_axis));
      Launch(call.queue, Map{*source, static_cast<int>(out.size() / columns),
                             static_cast<int>(columns), tail.Into(target)});
    } else {
      const Link& link = chain.front();
      std::vector<Operand> in = {current};
      if (link.operand >= 0)
        in.insert(link.operand_first ? in.begin() : in.end(), call.in[link.operand]);
      RunFunction(call, link.function, in, target);
    }
    current = target;
    chain = rest;
  } while (!chain.empty());
}

void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out) {
  std::array<Operand, 3> operands;
  std::ranges::copy(in, operands.begin());
  Apply args = {{}, function.fn, function.alpha, function.beta, static_cast<int>(in.size())};
  args.space = Place(out.shape, {{operands[0], args.in[0]},
                                 {operands[1], args.in[1]},
                                 {operands[2], args.in[2]},
                                 {out, args.out}});
  args.sink = call.sink;
  Launch(call.queue, args);
}

void RunCopy(Call& call, const Operand& from, const Operand& to) {
  if (to.size() == 0) return;
  const bool converts_floats =
      (from.half() && to.dtype == DType::kFloat32) || (to.half() && from.dtype == DType::kFloat32);
  converts_floats ? RunChain(call, from, {}, to) : CopyElements(call, from, to);
}

Operand Densified(Call& call, const Operand& x, DType dtype) {
  Operand dense = call.Scratch(dtype, x.shape);
  RunCopy(call, x, dense);
  return dense;
}

}  // namespace skiff::cuda
