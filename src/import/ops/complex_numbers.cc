#include "import/ops/complex_numbers.h"

#include <algorithm>
#include <map>
#include <numbers>

#include "base/dtype.h"
#include "formats/schema.h"
#include "import/ops/arithmetic.h"

namespace skiff::import {
namespace {

// Returns the type of the parts, if an attribute asks for a complex result.
std::optional<DType> RequestedParts(const formats::Operator& source) {
  for (const formats::Attribute& attribute : source.attributes) {
    const auto* code = std::get_if<int64_t>(&attribute.value);
    if (code == nullptr || (attribute.name != "dtype" && attribute.name != "out_dtype")) continue;
    if (*code == static_cast<int64_t>(formats::VarType::kComplex64)) return DType::kFloat32;
    if (*code == static_cast<int64_t>(formats::VarType::kComplex128)) return DType::kFloat64;
  }
  return {};
}

// Multiplies with any product of real tensors.
template <typename Product>
Complex Multiply(const Complex& a, const Complex& b, Product product) {
  return {product(a.real, b.real) - product(a.imaginary, b.imaginary),
          product(a.real, b.imaginary) + product(a.imaginary, b.real)};
}

Complex operator*(const Complex& a, const Complex& b) {
  return Multiply(a, b, [](const Expr& x, const Expr& y) { return x * y; });
}

Complex As(DType dtype, const Complex& z) {
  return z.Map([&](const Expr& part) { return part.Cast(dtype); });
}

// The squares are taken in float64, where those of float32 neither overflow nor vanish.
Expr SquaredMagnitude(const Complex& z) {
  const Complex wide = As(DType::kFloat64, z);
  return wide.real * wide.real + wide.imaginary * wide.imaginary;
}

Expr Magnitude(const Complex& z) { return Sqrt(SquaredMagnitude(z)).Cast(z.real.dtype()); }
Expr Phase(const Complex& z) { return Atan2(z.imaginary, z.real); }

Complex Polar(const Expr& magnitude, const Expr& phase) {
  return {magnitude * phase.Apply(Fn::kCos), magnitude * phase.Apply(Fn::kSin)};
}

Complex operator/(const Complex& a, const Complex& b) {
  const Expr divisor = SquaredMagnitude(b);
  return (As(DType::kFloat64, a) * As(DType::kFloat64, b).Conjugate()).Map([&](const Expr& part) {
    return (part / divisor).Cast(a.real.dtype());
  });
}

std::pair<Complex, Complex> BothOperands(const Op& op) {
  const Complex x = ComplexInput(op);
  Complex y = ComplexInput(op, "Y");
  if (const int64_t axis = op.Int("axis", -1); axis >= 0 && y.real.rank() < x.real.rank())
    y = y.Map([&](const Expr& part) { return part.AlignedAt(axis, x.real.rank()); });
  const DType dtype = CommonType(x.real.dtype(), y.real.dtype());
  return {As(dtype, x), As(dtype, y)};
}

template <Fn kFunction>
Expr Combine(Op& op) {
  const auto [x, y] = BothOperands(op);
  if (kFunction == Fn::kMul) return SetComplex(op, x * y);
  if (kFunction == Fn::kDiv) return SetComplex(op, x / y);
  return SetComplex(
      op, {Binary(kFunction, x.real, y.real), Binary(kFunction, x.imaginary, y.imaginary)});
}

Expr MultiplyMatrices(Op& op) {
  const auto operand = [&](Op::Name name, Op::Name transposed) {
    return ComplexInput(op, name).Map(
        [&](const Expr& x) { return op.Flag(transposed) && x.rank() > 1 ? x.SwapLastAxes() : x; });
  };
  return SetComplex(op, Multiply(operand("X", "trans_x|transpose_x"),
                                 operand("Y", "trans_y|transpose_y"), MatMul));
}

// Returns a number that may be complex, which an attribute lists as its two parts.
Complex Number(const Op& op, Op::Name name, DType dtype) {
  if (!op.InputVariables(name).empty()) {
    return As(dtype, ComplexInput(op, name)).Map([](const Expr& x) { return x.Reshape({}); });
  }
  std::vector<double> parts = op.FloatList(name);
  parts.resize(2);
  return Complex::FromPairs(op.Constant(parts, dtype));
}

Expr Scale(Op& op) {
  Complex z = ComplexInput(op);
  const Complex bias = Number(op, "bias", z.real.dtype());
  const Complex factor = Number(op, "ScaleTensor|scale", z.real.dtype());
  const bool bias_last = op.Flag("bias_after_scale", true);
  if (bias_last) z = z * factor;
  z = {z.real + bias.real, z.imaginary + bias.imaginary};
  return SetComplex(op, bias_last ? z : z * factor);
}

Expr Convert(Op& op) {
  const Complex z = ComplexInput(op);
  if (const auto parts = RequestedParts(op.source())) {
    op.Int("out_dtype|dtype");
    return SetComplex(op, As(*parts, z));
  }
  const DType dtype = op.Type("out_dtype|dtype", DType::kFloat32);
  return dtype == DType::kBool ? z.real.Cast(dtype) | z.imaginary.Cast(dtype) : z.real.Cast(dtype);
}

Expr Fill(Op& op) {
  const Expr like = op.Has("X") ? ComplexInput(op).real : Expr();
  const Shape shape = like.defined() ? like.shape() : op.Dims("ShapeTensor|ShapeTensorList|shape");
  const std::optional<DType> parts = RequestedParts(op.source());
  const bool is_complex = op.Int("dtype", -1) == -1 || parts;
  const DType dtype =
      parts ? *parts : op.Type("dtype", like.defined() ? like.dtype() : DType::kFloat32);
  const Complex z =
      Number(op, "ValueTensor|value", dtype).Map([&](const Expr& x) { return x.Expand(shape); });
  return is_complex ? SetComplex(op, z) : z.real;
}

Expr ListValues(Op& op) {
  op.Int("dtype");
  const DType dtype = RequestedParts(op.source()).value_or(DType::kFloat32);
  return SetComplex(
      op, Complex::FromPairs(
              op.Constant(op.FloatList("values"), dtype).Reshape(Join({op.Dims("shape"), {2}}))));
}

Expr Power(const Op& op, double exponent) {
  const Complex z = ComplexInput(op);
  if (exponent == 2) return SetComplex(op, z * z);
  return SetComplex(op, Polar(Pow(Magnitude(z), exponent), Phase(z) * exponent));
}

template <DType kType>
Expr ShapeOf(Op& op) {
  return op.Extents(ComplexInput(op, "Input").real.shape(), kType);
}

// These replace the rules of ordinary operators.
constexpr Rule kArithmetic[] = {
    {"elementwise_add", "add", "X Y", Combine<Fn::kAdd>},
    {"elementwise_sub", "subtract", "X Y", Combine<Fn::kSub>},
    {"elementwise_mul", "multiply", "X Y", Combine<Fn::kMul>},
    {"elementwise_div", "divide", "X Y", Combine<Fn::kDiv>},
    {"matmul_v2 bmm", "matmul bmm", "X Y", MultiplyMatrices},
    {"scale", "scale", "X ScaleTensor", Scale},
    {"cast", "cast", "X", Convert},
    {"fill_constant", "full", "", Fill},
    {"", "full_with_tensor", "ValueTensor ShapeTensor", Fill},
    {"fill_any_like", "full_like", "X ValueTensor", Fill},
    {"", "assign_value", "Overwritten", ListValues},
    {"shape", "shape", "Input", ShapeOf<DType::kInt32>},
    {"", "shape64", "Input", ShapeOf<DType::kInt64>},
    {"abs", "abs", "X", [](Op& op) { return Magnitude(ComplexInput(op)); }},
    {"exp", "exp", "X",
     [](Op& op) {
       const Complex z = ComplexInput(op);
       return SetComplex(op, Polar(Exp(z.real), z.imaginary));
     }},
    {"log", "log", "X",
     [](Op& op) {
       const Complex z = ComplexInput(op);
       return SetComplex(op, {Log(Magnitude(z)), Phase(z)});
     }},
    {"pow", "pow", "X", [](Op& op) { return Power(op, op.Float("FactorTensor|factor|y", 1)); }},
    {"square", "square", "X", [](Op& op) { return Power(op, 2); }},
    {"sqrt", "sqrt", "X", [](Op& op) { return Power(op, 0.5); }},
    {"reciprocal", "reciprocal", "X", [](Op& op) { return Power(op, -1); }},
};

// These operators only move or add up elements, so their rules apply to each part in turn.
constexpr std::string_view kLinear =
    "add_n concat cumsum diagonal expand expand_v2 flatten flatten_contiguous_range flip frame "
    "gather gather_nd index_select mean overlap_add pad pad3d reduce_mean reduce_sum reshape "
    "reshape2 roll scatter set_value_with_tensor slice split split_with_num squeeze squeeze2 stack "
    "strided_slice sum take_along_axis tile trace transpose transpose2 unbind unsqueeze unsqueeze2 "
    "unstack where set_value assign assign_out share_data";

// The rules of these read complex operands themselves.
constexpr std::string_view kNative = "angle as_real conj fft_c2c fft_c2r imag real";

bool Lists(std::string_view names, std::string_view name) {
  return std::ranges::count(Words(names), name) > 0;
}

// Returns the operator as it applies to the imaginary parts: without the real constants that it
// pads with.
formats::Operator ForImaginaryParts(formats::Operator source) {
  for (formats::Attribute& attribute : source.attributes) {
    if (attribute.name == "pad_value" || attribute.name == "value") attribute.value = 0.0;
  }
  return source;
}

void EmitForEachPart(Scope& scope, const formats::Operator& source, const Rule& rule,
                     const std::map<int, Content>& operands) {
  const Op view(scope, source, rule);
  Check(source.type != "set_value" || view.Has("ValueTensor"),
        "a number cannot be assigned to a part of a complex tensor");
  Check(!source.type.starts_with("pad") || view.InputVariables("pad_value").empty() ||
            view.Float("pad_value") == 0,
        "complex numbers can be padded with zeros only");
  std::map<int, Content> results;
  const auto emit = [&](const formats::Operator& variant, Expr Content::* part) {
    for (const auto& [variable, content] : operands) scope.Write(variable, {content.*part});
    Op(scope, variant, rule).Emit();
    for (const formats::Slot& slot : source.outputs) {
      for (int variable : slot.variables) {
        if (scope.IsSet(variable)) results[variable].*part = scope.Read(variable).tensor;
      }
    }
  };
  emit(source, &Content::tensor);
  emit(ForImaginaryParts(source), &Content::imaginary);
  for (const auto& [variable, content] : operands) scope.Write(variable, content);
  for (const auto& [variable, content] : results) scope.Write(variable, content);
}

void RefuseComplexResults(const formats::Program& program, const formats::Operator& source) {
  for (const formats::Slot& slot : source.outputs) {
    for (int variable : slot.variables) {
      // A tensor of complex numbers is declared with a shape, but with no type that Skiff has.
      const formats::Variable& declared = program.variables[variable];
      Check(declared.dtype || !declared.shape || declared.is_array,
            "complex numbers cannot leave a branch or a loop: convert them with as_real");
    }
  }
}

Expr Angle(Op& op) {
  const Complex z = ComplexInput(op);
  if (op.scope().HoldsComplex(op.InputVariables("X")[0])) return Phase(z);
  return Select(IsNan(z.real), z.real, (z.real < 0).Cast(z.real.dtype()) * std::numbers::pi);
}

Expr Conjugate(Op& op) {
  const Complex z = ComplexInput(op);
  if (!op.scope().HoldsComplex(op.InputVariables("X")[0])) return z.real;
  return SetComplex(op, z.Conjugate());
}

Expr FromParts(Op& op) {
  const Expr real = op.Input();
  const Expr imaginary = op.Input("Y");
  const Shape shape = (real + imaginary).shape();
  return SetComplex(op, {real.Expand(shape), imaginary.Expand(shape)});
}

Expr FromPairs(Op& op) {
  op.builder().RequireEqual(op.Input().extent(-1), 2, "the last extent");
  return SetComplex(op, Complex::FromPairs(op.Input()));
}

constexpr Rule kRules[] = {
    {"complex", "complex", "X Y", FromParts},
    {"as_complex", "as_complex", "X", FromPairs},
    {"as_real", "as_real", "X", [](Op& op) { return ComplexInput(op).Pairs(); }},
    {"real", "real", "X", [](Op& op) { return ComplexInput(op).real; }},
    {"imag", "imag", "X", [](Op& op) { return ComplexInput(op).imaginary; }},
    {"angle", "angle", "X", Angle},
    {"conj", "conj", "X", Conjugate},
};

}  // namespace

Complex ComplexInput(const Op& op, Op::Name name) {
  const std::vector<int>& variables = op.InputVariables(name);
  if (variables.size() == 1 && op.scope().HoldsComplex(variables[0])) {
    const Content& content = op.scope().Read(variables[0]);
    return {content.tensor, content.imaginary};
  }
  const Expr real = op.Input(name);
  return {real, real.Like(0).Expand(real.shape())};
}

Expr SetComplex(const Op& op, const Complex& z) {
  for (int variable : op.OutputVariables("Out"))
    op.scope().Write(variable, {.tensor = z.real, .imaginary = z.imaginary});
  return {};
}

bool EmitWithComplexNumbers(Scope& scope, const formats::Operator& source, const Rule& rule) {
  if (!source.blocks.empty()) {
    if (scope.program().dialect != formats::Dialect::kLite)
      RefuseComplexResults(scope.program(), source);
    return false;
  }
  std::map<int, Content> operands;
  for (const formats::Slot& slot : source.inputs) {
    for (int variable : slot.variables) {
      if (scope.HoldsComplex(variable)) operands[variable] = scope.Read(variable);
    }
  }
  if ((operands.empty() && !RequestedParts(source)) || Lists(kNative, source.type)) return false;

  const bool is_pir = scope.program().dialect == formats::Dialect::kPir;
  const auto* special = std::ranges::find_if(kArithmetic, [&](const Rule& candidate) {
    return Lists(is_pir ? candidate.pir_names : candidate.fluid_names, source.type);
  });
  if (special != std::end(kArithmetic)) {
    Op(scope, source, *special).Emit();
  } else {
    Check(Lists(kLinear, source.type), "it is not supported on complex numbers");
    EmitForEachPart(scope, source, rule, operands);
  }
  return true;
}

Family ComplexNumbers() { return {"Complex numbers", kRules}; }

}  // namespace skiff::import
