// Implements the functions on tensors of paddle/extension.h.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "custom_ops.h"
#include "paddle/extension/macros.h"
#include "paddle/extension/tensor_ops.h"
#include "types.h"

namespace paddle {
namespace {

using detail::MovedTo;
using detail::OnHost;
using paddle_infer::detail::ToNative;

#define VISIT(type, ...)                                                     \
  PD_SWITCH_ON_TYPE(type, "this function",                                   \
                    PD_FLOATING_CASES(__VA_ARGS__) PD_HALF_CASE(__VA_ARGS__) \
                        PD_INTEGRAL_CASES(__VA_ARGS__)                       \
                            PD_CASE_OF_TYPE(BFLOAT16, bfloat16, __VA_ARGS__) \
                                PD_CASE_OF_TYPE(BOOL, bool, __VA_ARGS__))

// It holds every value of every element type.
using Number = long double;

std::vector<Number> NumbersOf(const Tensor& x) {
  const skiff::Tensor host = OnHost(x);
  return VISIT(x.dtype(), [&] {
    const auto* first = static_cast<const data_t*>(host.raw());
    return std::vector<Number>(first, first + host.size());
  });
}

Tensor FromNumbers(const std::vector<int64_t>& shape, DataType type, const Place& place,
                   const std::function<Number(int64_t)>& number) {
  skiff::Tensor host(ToNative(type), shape);
  VISIT(type, [&] {
    auto* out = static_cast<data_t*>(host.raw());
    for (int64_t i = 0; i < host.size(); ++i) out[i] = static_cast<data_t>(number(i));
  });
  return MovedTo(host, place);
}

// A tensor as [outer, extent, inner], around one axis.
struct Around {
  Around(const std::vector<int64_t>& shape, int given) : axis(given) {
    if (given < -std::ssize(shape) || given >= std::ssize(shape))
      throw skiff::Error("the tensor has no axis " + std::to_string(given));
    if (given < 0) axis += std::ssize(shape);
    outer = std::reduce(shape.begin(), shape.begin() + axis, int64_t{1}, std::multiplies());
    extent = shape[axis];
    inner = std::reduce(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
  }
  int64_t axis;
  int64_t outer;
  int64_t extent;
  int64_t inner;
};

}  // namespace

Tensor Tensor::cast(DataType type) const {
  const std::vector<Number> numbers = NumbersOf(*this);
  return FromNumbers(shape(), type, place(), [&](int64_t i) { return numbers[i]; });
}

Tensor full(const std::vector<int64_t>& shape, double value, DataType type, const Place& place) {
  skiff::Tensor host(ToNative(type), shape);
  VISIT(type, [&] {
    std::fill_n(static_cast<data_t*>(host.raw()), host.size(), static_cast<data_t>(value));
  });
  return MovedTo(host, place);
}

Tensor reshape(const Tensor& x, const std::vector<int64_t>& shape) {
  std::vector<int64_t> extents = shape;
  double known = 1;  // A double cannot overflow here.
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 0 && axis < x.shape().size()) extents[axis] = x.shape()[axis];
    if (extents[axis] > 0) known *= static_cast<double>(extents[axis]);
  }
  const auto open = std::ranges::find(extents, -1);
  if (open != extents.end()) *open = std::llround(static_cast<double>(x.numel()) / known);
  const skiff::Tensor reshaped = x.native().Reshaped(extents);
  // A borrowed tensor may be a slice, whose own slice keeps the whole alive.
  if (!x.is_borrowed() || x.shape().empty()) return Tensor(reshaped, x.is_borrowed());
  Tensor view = x.slice(0, x.shape()[0]);
  view.reshape(extents);
  return view;
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  const Around around(x.shape(), axis);
  const std::vector<Number> positions = NumbersOf(indices);
  std::vector<int64_t> shape = x.shape();
  shape[around.axis] = std::ssize(positions);
  if (indices.shape().empty()) shape.erase(shape.begin() + around.axis);
  const skiff::Tensor source = OnHost(x);
  skiff::Tensor result(source.dtype(), shape);
  const size_t row = around.inner * SizeOf(source.dtype());
  auto* out = static_cast<std::byte*>(result.raw());
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (Number position : positions) {
      if (position < 0) position += around.extent;
      if (!(position >= 0 && position < around.extent))
        throw skiff::Error("gather has an index that is out of range");
      const size_t offset = (outer * around.extent + static_cast<int64_t>(position)) * row;
      out = std::copy_n(static_cast<const std::byte*>(source.raw()) + offset, row, out);
    }
  }
  return MovedTo(result, x.place());
}

std::tuple<Tensor, Tensor> argsort(const Tensor& x, int axis, bool descending, bool) {
  const Around around(x.shape(), axis);
  const std::vector<Number> numbers = NumbersOf(x);
  // NaN is the largest value.
  const auto is_less = [](Number a, Number b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  std::vector<int64_t> sources(numbers.size());
  std::vector<int64_t> line(around.extent);
  for (int64_t i = 0; i < around.outer * around.inner; ++i) {
    const int64_t first = i / around.inner * around.extent * around.inner + i % around.inner;
    for (int64_t k = 0; k < around.extent; ++k) line[k] = first + k * around.inner;
    std::ranges::stable_sort(line, [&](int64_t a, int64_t b) {
      return descending ? is_less(numbers[b], numbers[a]) : is_less(numbers[a], numbers[b]);
    });
    for (int64_t k = 0; k < around.extent; ++k) sources[first + k * around.inner] = line[k];
  }
  const auto value = [&](int64_t i) { return numbers[sources[i]]; };
  const auto position = [&](int64_t i) { return sources[i] / around.inner % around.extent; };
  return {FromNumbers(x.shape(), x.dtype(), x.place(), value),
          FromNumbers(x.shape(), DataType::INT64, x.place(), position)};
}

}  // namespace paddle
