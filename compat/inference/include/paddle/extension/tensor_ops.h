// The functions on tensors that custom operators call around their own loops. They work on the
// host: for a tensor on a GPU, they wait for the operator's stream and copy it both ways.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "../../paddle_tensor.h"

namespace paddle {

PD_INFER_DECL Tensor full(const std::vector<int64_t>& shape, double value,
                          DataType type = DataType::FLOAT32, const Place& place = Place());
inline Tensor zeros(const std::vector<int64_t>& shape, DataType type = DataType::FLOAT32,
                    const Place& place = Place()) {
  return full(shape, 0, type, place);
}
inline Tensor ones(const std::vector<int64_t>& shape, DataType type = DataType::FLOAT32,
                   const Place& place = Place()) {
  return full(shape, 1, type, place);
}

inline Tensor empty_like(const Tensor& x, DataType type, const Place& place) {
  return empty(x.shape(), type, place);
}
inline Tensor empty_like(const Tensor& x, DataType type) { return empty_like(x, type, x.place()); }
inline Tensor empty_like(const Tensor& x) { return empty_like(x, x.dtype()); }
inline Tensor full_like(const Tensor& x, double value, DataType type, const Place& place) {
  return full(x.shape(), value, type, place);
}
inline Tensor full_like(const Tensor& x, double value, DataType type) {
  return full_like(x, value, type, x.place());
}
inline Tensor full_like(const Tensor& x, double value) { return full_like(x, value, x.dtype()); }
inline Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
inline Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

inline Tensor cast(const Tensor& x, DataType type) { return x.cast(type); }
inline Tensor copy_to(const Tensor& x, const Place& place, bool) { return x.copy_to(place); }
// One extent may be -1, and 0 keeps that of x. The result shares x's elements.
PD_INFER_DECL Tensor reshape(const Tensor& x, const std::vector<int64_t>& shape);
PD_INFER_DECL Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);
// Returns the sorted values and their int64 positions. Ties keep their order.
PD_INFER_DECL std::tuple<Tensor, Tensor> argsort(const Tensor& x, int axis = -1,
                                                 bool descending = false, bool stable = false);

inline Place DefaultGPUPlace() { return GPUPlace(); }

// Paddle 2.3 had all of them here.
namespace experimental {
using namespace ::paddle;  // NOLINT(google-build-using-namespace)
}  // namespace experimental

}  // namespace paddle
