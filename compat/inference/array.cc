// Implements paddle::Tensor, the array that Predictor::Run(inputs, outputs), the hooks and custom
// operators exchange.
#include <algorithm>

#include "custom_ops.h"
#include "paddle_tensor.h"
#include "types.h"

namespace paddle {
namespace {

using paddle_infer::detail::ToNative;

int GpuOf(const Place& place) {
  return place.GetType() == AllocationType::GPU ? place.GetDeviceId() : -1;
}

// Tensors are copied on another stream than the kernel's.
void WaitForKernel(const skiff::Tensor& tensor) {
  const skiff::CustomCall* call = detail::RunningCall();
  if (tensor.on_gpu() && call != nullptr) skiff::WaitForStream(call->stream);
}

}  // namespace

skiff::Tensor detail::OnHost(const Tensor& tensor) {
  WaitForKernel(tensor.native());
  return tensor.native().ToHost();
}

Tensor detail::MovedTo(const skiff::Tensor& host, const Place& place) {
  if (GpuOf(place) < 0) return Tensor(host);
  Tensor result = empty(host.shape(), paddle_infer::detail::FromNative(host.dtype()), place);
  skiff::Tensor(result.native()).CopyFrom(host.raw());
  return result;
}

Place::Place(PlaceType type) {
  if (type == PlaceType::kCPU) return;
  if (type != PlaceType::kGPU) throw skiff::Error("a tensor is on the CPU or on a GPU");
  const skiff::CustomCall* call = detail::RunningCall();
  gpu_ = call != nullptr ? std::max(call->gpu, 0) : 0;
}

Tensor::Tensor(const skiff::Tensor& native, bool is_borrowed)
    : native_(std::make_shared<skiff::Tensor>(native)), is_borrowed_(is_borrowed) {}

Tensor::Tensor(const Place& place, const std::vector<int64_t>& shape)
    : Tensor(empty(shape, DataType::FLOAT32, place)) {}

const skiff::Tensor& Tensor::native() const {
  if (!native_) throw skiff::Error("the tensor '" + name_ + "' is not initialised");
  return *native_;
}

std::vector<int64_t> Tensor::shape() const { return native().shape(); }
int64_t Tensor::numel() const { return native().size(); }
DataType Tensor::dtype() const { return paddle_infer::detail::FromNative(native().dtype()); }
Place Tensor::place() const {
  return {native().on_gpu() ? AllocationType::GPU : AllocationType::CPU, native().gpu()};
}

cudaStream_t Tensor::stream() const {
  const skiff::CustomCall* call = detail::RunningCall();
  return static_cast<cudaStream_t>(call != nullptr ? call->stream : nullptr);
}

void* Tensor::data() const { return data(dtype()); }
void* Tensor::data(DataType type) const {
  return paddle_infer::detail::ElementsOf(native(), name_, type);
}

Tensor Tensor::slice(int64_t begin, int64_t end) const {
  const skiff::Tensor whole = native();
  std::vector<int64_t> extents = whole.shape();
  if (extents.empty() || begin < 0 || begin > end || end > extents[0]) {
    throw skiff::Error("the rows from " + std::to_string(begin) + " up to " + std::to_string(end) +
                       " are not all in the tensor");
  }
  const size_t offset = begin == 0 ? 0 : whole.bytes() / extents[0] * begin;
  const void* first = static_cast<const std::byte*>(whole.raw()) + offset;
  extents[0] = end - begin;
  struct View {
    skiff::Tensor rows;
    std::shared_ptr<skiff::Tensor> owner;
    skiff::Tensor elements;  // The owner may be given other ones.
  };
  const auto view = std::make_shared<View>(
      View{whole.on_gpu() ? skiff::Tensor::BorrowOnGpu(whole.dtype(), extents, first, whole.gpu())
                          : skiff::Tensor::Borrow(whole.dtype(), extents, first),
           native_, whole});
  Tensor part;
  part.native_ = {view, &view->rows};
  part.is_borrowed_ = true;
  return part;
}

Tensor Tensor::copy_to(const Place& place, bool) const {
  const skiff::Tensor& source = native();
  WaitForKernel(source);
  const int gpu = GpuOf(place);
  if (gpu == source.gpu()) return Tensor(source.Clone());
  return Tensor(gpu < 0 ? source.ToHost() : source.ToGpu(gpu));
}

void Tensor::reshape(const std::vector<int64_t>& shape) {
  if (!initialized()) return void(native_ = empty(shape).native_);
  double size = 1;  // A double cannot overflow here.
  for (const int64_t extent : shape) size *= static_cast<double>(extent);
  *native_ = size == static_cast<double>(numel()) ? native_->Reshaped(shape)
                                                  : empty(shape, dtype(), place()).native();
}

void* Tensor::mutable_data(DataType type, const Place& place) {
  if (dtype() != type || this->place() != place) *native_ = empty(shape(), type, place).native();
  return data();
}

Tensor empty(const std::vector<int64_t>& shape, DataType type, const Place& place) {
  const int gpu = GpuOf(place);
  skiff::CustomCall* call = detail::RunningCall();
  if (call != nullptr && call->gpu == gpu) return Tensor(call->Allocate(ToNative(type), shape));
  skiff::Tensor native;
  gpu < 0 ? native.Reset(ToNative(type), shape) : native.ResetOnGpu(ToNative(type), shape, gpu);
  return Tensor(native);
}

Tensor from_blob(void* data, const std::vector<int64_t>& shape, DataType type) {
  return Tensor(skiff::Tensor::Borrow(ToNative(type), shape, data), true);
}

}  // namespace paddle
