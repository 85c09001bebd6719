// The operators of make_custom.py. Real Paddle and Skiff both compile this file.
#include <string>
#include <vector>

#include "paddle/extension.h"

using paddle::Tensor;
using Shape = std::vector<int64_t>;

namespace {

// factor * x + shifts + bias, where the shifts repeat along each row.
std::vector<Tensor> Affine(const Tensor& x, const paddle::optional<Tensor>& bias, float factor,
                           const std::vector<int>& shifts, const std::string& mode, bool negate) {
  PD_CHECK(mode == "plain", "there is no mode ", mode);
  PD_CHECK(x.is_cpu());
  Tensor out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.type(), "affine", ([&] {
                               for (int64_t i = 0; i < x.numel(); ++i) {
                                 data_t y =
                                     factor * x.data<data_t>()[i] + shifts[i % shifts.size()];
                                 if (bias) y += bias->data<data_t>()[i % bias->numel()];
                                 out.data<data_t>()[i] = negate ? -y : y;
                               }
                             }));
  return {out};
}
std::vector<Shape> AffineShape(const Shape& x, const paddle::optional<Shape>&) { return {x}; }
std::vector<paddle::DataType> AffineType(const paddle::DataType& x,
                                         const paddle::optional<paddle::DataType>&) {
  return {x};
}

// The positive elements in descending order, and their number.
std::vector<Tensor> Positives(const Tensor& x) {
  PD_CHECK(x.numel() < 100, "too many elements: ", x.numel());
  const Tensor flat = paddle::reshape(x, {-1});
  const Tensor sorted = paddle::gather(flat, std::get<1>(paddle::argsort(flat, 0, true)), 0);
  int count = 0;
  while (count < sorted.numel() && sorted.data<float>()[count] > 0) ++count;
  const Tensor counted = paddle::full({1}, count, paddle::DataType::FLOAT32, x.place());
  return {sorted.slice(0, count), counted.cast(paddle::DataType::INT64)};
}
std::vector<Shape> PositivesShape(const Shape&) { return {{-1}, {1}}; }
std::vector<paddle::DataType> PositivesType(const paddle::DataType& x) {
  return {x, paddle::DataType::INT64};
}

// Adds each of the terms to the total, in place.
void Accumulate(Tensor& total, const std::vector<Tensor>& terms) {
  for (const Tensor& term : terms) {
    for (int64_t i = 0; i < total.numel(); ++i) total.data<float>()[i] += term.data<float>()[i];
  }
}

}  // namespace

// A protobuf program sorts the slots by name, so none of these is in that order.
PD_BUILD_OP(affine)
    .Inputs({"X", paddle::Optional("Bias")})
    .Outputs({"Out"})
    .Attrs({"factor: float", "shifts: std::vector<int>", "mode: std::string", "negate: bool"})
    .SetKernelFn(PD_KERNEL(Affine))
    .SetInferShapeFn(PD_INFER_SHAPE(AffineShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(AffineType));

PD_BUILD_OP(positives)
    .Inputs({"X"})
    .Outputs({"Values", "Count"})
    .SetKernelFn(PD_KERNEL(Positives))
    .SetInferShapeFn(PD_INFER_SHAPE(PositivesShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(PositivesType));

PD_BUILD_OP(accumulate)
    .Inputs({"Total", paddle::Vec("Terms")})
    .Outputs({"Out"})
    .SetInplaceMap({{"Total", "Out"}})
    .SetKernelFn(PD_KERNEL(Accumulate));
