#include <charconv>

#include "base/dtype.h"
#include "import/op.h"

namespace skiff::import {
namespace {

// Protobuf programs keep the exact value as text, beside a float that may have lost digits.
Expr FillValue(Op& op, DType dtype) {
  const std::string text = op.String("str_value");
  if (op.Has("ValueTensor") || text.empty()) return op.Scalar("ValueTensor|value", dtype, 0);
  const char* end = text.data() + text.size();
  if (int64_t whole = 0; IsIndex(dtype) && std::from_chars(text.data(), end, whole).ptr == end)
    return op.Constant(Ints{whole}, dtype).Reshape({});
  double value = 0;
  Check(std::from_chars(text.data(), end, value).ptr == end, "'{}' is not a number", text);
  return op.Fill({}, value, dtype);
}

Expr Full(Op& op) {
  return FillValue(op, op.Type("dtype", DType::kFloat32))
      .Expand(op.Dims("ShapeTensor|ShapeTensorList|shape"));
}

template <DType kType>
Expr ShapeOf(Op& op) {
  return op.Extents(op.Input("Input").shape(), kType);
}

constexpr Rule kRules[] = {
    {"fill_constant", "full", "", Full},
    {"", "full_with_tensor", "ValueTensor ShapeTensor", Full},
    {"", "full_int_array", "",
     [](Op& op) { return op.Extents(op.Dims("value"), op.Type("dtype", DType::kInt64)); }},
    {"shape", "shape", "Input", ShapeOf<DType::kInt32>},
    {"", "shape64", "Input", ShapeOf<DType::kInt64>},
    {"assign", "assign", "X", [](Op& op) { return op.Input(); }},
};

}  // namespace

Family Creation() { return {"Constants and copies", kRules}; }

}  // namespace skiff::import
