// Implements Paddle-Lite's Tensor on a handle of the Paddle Inference API.
#include <algorithm>
#include <array>
#include <climits>

#include "lite/api/paddle_api.h"
#include "paddle_inference_api.h"
#include "skiff/error.h"

namespace paddle::lite_api {
namespace {

constexpr auto kCpu = paddle_infer::PlaceType::kCPU;
// These are in the order of paddle_infer::DataType.
constexpr std::array kPrecisions = {
    PrecisionType::kFloat, PrecisionType::kInt64, PrecisionType::kInt32,
    PrecisionType::kUInt8, PrecisionType::kInt8,  PrecisionType::kFP16,
    PrecisionType::kBool,  PrecisionType::kFP64,  PrecisionType::kUnk};

// The header's templates pass only precisions that are in the table.
DataType TypeOf(PrecisionType precision) {
  return static_cast<DataType>(std::ranges::find(kPrecisions, precision) - kPrecisions.begin());
}

}  // namespace

Tensor::Tensor(std::shared_ptr<paddle_infer::Tensor> handle)
    : handle_(std::move(handle)), is_scalar_(handle_->shape().empty()) {}

shape_t Tensor::shape() const {
  const std::vector<int> extents = handle_->shape();
  return extents.empty() ? shape_t{1} : shape_t(extents.begin(), extents.end());
}

PrecisionType Tensor::precision() const { return kPrecisions.at(handle_->type()); }
bool Tensor::IsInitialized() const { return handle_->has_data(); }

void Tensor::Resize(const shape_t& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0 || extent > INT_MAX; })) {
    throw skiff::Error("the shape given to '" + handle_->name() + "' is negative or too large");
  }
  if (is_scalar_ && shape == shape_t{1}) return handle_->Reshape({});
  handle_->Reshape({shape.begin(), shape.end()});
}

void* Tensor::MutableData(PrecisionType precision) const {
  return handle_->mutable_data(TypeOf(precision), kCpu);
}
const void* Tensor::Data(PrecisionType precision) const {
  return handle_->data(TypeOf(precision), nullptr, nullptr);
}
void Tensor::CopyIn(PrecisionType precision, const void* data) {
  handle_->CopyFromCpu(TypeOf(precision), data);
}
void Tensor::CopyOut(PrecisionType precision, void* data) const {
  handle_->CopyToCpu(TypeOf(precision), data);
}

void Tensor::ShareExternalMemory(void* data, size_t bytes, TargetType) {
  const std::vector<int> shape = handle_->shape();
  double needed = paddle_infer::GetNumBytesOfDataType(handle_->type());
  for (const int extent : shape) needed *= extent;
  if (static_cast<double>(bytes) < needed) {
    throw skiff::Error("the memory shared with '" + handle_->name() +
                       "' is smaller than its shape");
  }
  handle_->ShareExternalData(handle_->type(), data, shape, kCpu, paddle_infer::DataLayout::kNCHW);
}

void Tensor::SetPrecision(PrecisionType precision) {
  if (precision != this->precision()) {
    throw skiff::Error("the tensor '" + handle_->name() + "' has another element type");
  }
}

lod_t Tensor::lod() const { return handle_->lod(); }
void Tensor::SetLoD(const lod_t& lod) { handle_->SetLoD(lod); }

}  // namespace paddle::lite_api
