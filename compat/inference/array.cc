// Implements paddle::Tensor, the array that Predictor::Run(inputs, outputs) and the hooks exchange.
#include "paddle_tensor.h"
#include "types.h"

namespace paddle {

using paddle_infer::detail::ToNative;

Tensor::Tensor(const skiff::Tensor& native) : native_(std::make_shared<skiff::Tensor>(native)) {}

const skiff::Tensor& Tensor::native() const {
  if (!native_) throw skiff::Error("the tensor '" + name_ + "' is not initialised");
  return *native_;
}

std::vector<int64_t> Tensor::shape() const { return native().shape(); }
int64_t Tensor::numel() const { return native().size(); }
DataType Tensor::dtype() const { return paddle_infer::detail::FromNative(native().dtype()); }

void* Tensor::data(DataType type) const {
  return paddle_infer::detail::ElementsOf(native(), name_, type);
}

Tensor empty(const std::vector<int64_t>& shape, DataType type) {
  return Tensor(skiff::Tensor(ToNative(type), shape));
}

Tensor from_blob(void* data, const std::vector<int64_t>& shape, DataType type) {
  return Tensor(skiff::Tensor::Borrow(ToNative(type), shape, data));
}

}  // namespace paddle
