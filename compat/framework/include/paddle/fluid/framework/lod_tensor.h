// The framework's names for phi::DenseTensor, and the functions that copy tensors.
#pragma once

#include <vector>

#include "paddle/fluid/platform/device_context.h"
#include "paddle/phi/core/dense_tensor.h"

namespace paddle::framework {

// NOLINTBEGIN(misc-unused-using-decls)
using phi::DDim;
using phi::make_ddim;
using phi::product;
using phi::vectorize;
// NOLINTEND(misc-unused-using-decls)
using LoDTensor = phi::DenseTensor;
using Tensor = phi::DenseTensor;

inline void TensorCopySync(const Tensor& from, const platform::Place& place, Tensor* to) {
  const skiff::Tensor copy = from.native().Clone();
  *to = Tensor(platform::is_gpu_place(place) ? copy.ToGpu(place.GetDeviceId()) : copy.ToHost());
}

// The tensor has one axis afterwards.
template <typename T>
void TensorFromVector(const std::vector<T>& values, const platform::DeviceContext& context,
                      Tensor* to) {
  TensorCopySync(
      Tensor(skiff::Tensor::Borrow({static_cast<int64_t>(values.size())}, values.data())),
      context.GetPlace(), to);
}

template <typename T>
void TensorToVector(const Tensor& from, const platform::DeviceContext&, std::vector<T>* values) {
  const skiff::Tensor host = from.native().ToHost();
  values->assign(host.data<T>(), host.data<T>() + host.size());
}

}  // namespace paddle::framework
