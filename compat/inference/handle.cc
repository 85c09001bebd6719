// Implements paddle_infer::Tensor, the handle to one of a predictor's inputs or outputs.
#include <climits>
#include <functional>
#include <numeric>
#include <utility>

#include "paddle_tensor.h"
#include "slots.h"
#include "types.h"

namespace paddle_infer {
namespace {

using detail::ToNative;

template <typename To, typename From>
std::vector<std::vector<To>> ConvertLevels(const std::vector<std::vector<From>>& levels) {
  std::vector<std::vector<To>> converted;
  converted.reserve(levels.size());
  for (const std::vector<From>& level : levels) converted.emplace_back(level.begin(), level.end());
  return converted;
}

int ToInt(int64_t count) {
  if (count > INT_MAX) throw skiff::Error("a tensor is too large for the int of Paddle's API");
  return static_cast<int>(count);
}

// Returns the index of the GPU that `place` means for this model, or -1 for the CPU.
int GpuOf(PlaceType place, const skiff::Model& model) {
  if (place == PlaceType::kCPU) return -1;
  if (place == PlaceType::kGPU && model.options().device == skiff::Device::kCuda)
    return model.options().gpu;
  throw skiff::Error("this predictor has no tensors in that place");
}

const std::vector<int64_t>& GivenShape(const detail::Slot& slot) {
  if (!slot.shape) throw skiff::Error("call Reshape before filling '" + slot.declared->name + "'");
  return *slot.shape;
}

// A large input is copied straight to the GPU, and not through a copy on the host. For a small one
// that would only add a wait.
bool GoesToGpu(const detail::Slots& slots, skiff::DType dtype, const std::vector<int64_t>& shape) {
  const double bytes =
      std::reduce(shape.begin(), shape.end(), 1.0 * SizeOf(dtype), std::multiplies<double>());
  return slots.model().options().device == skiff::Device::kCuda && slots.allows_gpu_tensors() &&
         bytes >= 256 << 10;
}

bool HasSize(const std::vector<int>& shape, int64_t size) {
  double product = 1;  // A double cannot overflow here, and is exact up to any real size.
  for (const int extent : shape) product *= extent;
  return product == static_cast<double>(size);
}

}  // namespace

Tensor::Tensor(std::shared_ptr<detail::Slots> slots, detail::Slot& slot)
    : slots_(std::move(slots)), slot_(&slot) {}

const std::string& Tensor::name() const { return slot_->declared->name; }

std::unique_lock<std::recursive_mutex> Tensor::Lock() const { return slots_->Enter(); }

std::vector<int> Tensor::shape() const {
  const auto lock = slots_->Enter();
  if (!slot_->is_input) ExpectOwn(*slot_, slot_->claim);
  const skiff::Tensor* tensor = slots_->Find(*slot_);
  const std::vector<int64_t>& shape = tensor         ? tensor->shape()
                                      : slot_->shape ? *slot_->shape
                                                     : slot_->declared->shape;
  std::vector<int> extents(shape.size());
  std::ranges::transform(shape, extents.begin(), ToInt);
  return extents;
}

DataType Tensor::type() const {
  const auto lock = slots_->Enter();
  const skiff::Tensor* tensor = slots_->Find(*slot_);
  return detail::FromNative(tensor ? tensor->dtype() : slot_->declared->dtype);
}

bool Tensor::has_data() const {
  const auto lock = slots_->Enter();
  return slots_->Find(*slot_) != nullptr;
}

PlaceType Tensor::place() const {
  const auto lock = slots_->Enter();
  const skiff::Tensor* tensor = slots_->Find(*slot_);
  const bool on_gpu =
      tensor ? tensor->on_gpu() : slots_->model().options().device == skiff::Device::kCuda;
  return on_gpu ? PlaceType::kGPU : PlaceType::kCPU;
}

void Tensor::Reshape(const std::vector<int>& shape) {
  const auto lock = slots_->Enter();
  skiff::Tensor& input = slots_->Storage(*slot_);
  if (std::ranges::any_of(shape, [](int extent) { return extent < 0; })) {
    throw skiff::Error("the shape given to '" + name() + "' has a negative extent");
  }
  const bool keeps_elements = slots_->Find(*slot_) && HasSize(shape, input.size());
  if (slot_->shape && std::ranges::equal(*slot_->shape, shape)) {
    slot_->shape_claim.Join();
  } else {
    const detail::Thread thread = detail::Thread::Current();
    slot_->shape_claim.Replace(thread);
    // Elements that wait for a run are no longer what their thread gave.
    if (!slot_->claim.IsHeld(thread)) slot_->claim.Replace({});
  }
  slot_->shape.emplace(shape.begin(), shape.end());
  if (keeps_elements && input.shape() != slot_->shape) input = input.Reshaped(*slot_->shape);
}

void Tensor::CopyFromCpu(DataType type, const void* data) {
  const auto lock = slots_->Enter();
  skiff::Tensor& input = slots_->Storage(*slot_);
  slots_->ClaimElements(*slot_);
  try {
    const std::vector<int64_t>& shape = GivenShape(*slot_);
    if (GoesToGpu(*slots_, ToNative(type), shape))
      input.ResetOnGpu(ToNative(type), shape, slots_->model().options().gpu);
    else
      input.Reset(ToNative(type), shape);
    input.CopyFrom(data);
  } catch (const skiff::Error&) {
    input = {};  // Otherwise the next run would read unset memory.
    throw;
  }
}

void* Tensor::mutable_data(DataType type, PlaceType place) {
  const int gpu = GpuOf(place, slots_->model());
  const auto lock = slots_->Enter();
  skiff::Tensor& input = slots_->Storage(*slot_);
  const bool is_in_use = slots_->ClaimElements(*slot_);
  if (is_in_use || !slots_->Find(*slot_) || input.dtype() != ToNative(type) || input.gpu() != gpu) {
    gpu < 0 ? input.Reset(ToNative(type), GivenShape(*slot_))
            : input.ResetOnGpu(ToNative(type), GivenShape(*slot_), gpu);
  }
  slots_->Lend(*slot_);
  return input.raw();
}

void Tensor::ShareExternalData(DataType type, const void* data, const std::vector<int>& shape,
                               PlaceType place, DataLayout layout) {
  const int gpu = GpuOf(place, slots_->model());
  if (layout != DataLayout::kNCHW) throw skiff::Error("shared data must have the layout kNCHW");
  const auto lock = slots_->Enter();
  const std::vector<int64_t> extents(shape.begin(), shape.end());
  skiff::Tensor shared = gpu < 0 ? skiff::Tensor::Borrow(ToNative(type), extents, data)
                                 : skiff::Tensor::BorrowOnGpu(ToNative(type), extents, data, gpu);
  if (!slot_->is_input) {
    if (shared.dtype() != slot_->declared->dtype) {
      throw skiff::Error("the output '" + name() + "' is " +
                         std::string(NameOf(slot_->declared->dtype)) + ", but the memory is for " +
                         std::string(NameOf(shared.dtype())));
    }
    slot_->shared = std::move(shared);
    return;
  }
  skiff::Tensor& input = slots_->Storage(*slot_);
  slot_->shape_claim.Replace(detail::Thread::Current());
  slots_->ClaimElements(*slot_);
  input = std::move(shared);
  slot_->shape = input.shape();
}

void Tensor::CopyToCpu(DataType type, void* data) const {
  const auto lock = slots_->Enter();
  ExpectOwn(*slot_, slot_->claim);
  const skiff::Tensor& tensor = slots_->Get(*slot_);
  if (detail::ElementsOf(tensor, name(), type) != data) tensor.CopyTo(data);
  if (!slot_->is_input) slot_->claim.Settle();
}

void* Tensor::data(DataType type, PlaceType* place, int* size) const {
  const auto lock = slots_->Enter();
  ExpectOwn(*slot_, slot_->claim);
  const skiff::Tensor& tensor = slots_->Get(*slot_);
  if (place) *place = this->place();
  if (size) *size = ToInt(tensor.size());
  void* elements = detail::ElementsOf(tensor, name(), type);
  if (!slot_->is_input) {
    slots_->Lend(*slot_);
    slot_->claim.Settle();
  }
  return elements;
}

void Tensor::SetLoD(const std::vector<std::vector<size_t>>& offsets) {
  const auto lock = slots_->Enter();
  slots_->Storage(*slot_);
  std::vector<std::vector<int64_t>> lod = ConvertLevels<int64_t>(offsets);
  if (lod == slot_->lod) return slot_->lod_claim.Join();
  slot_->lod_claim.Replace(detail::Thread::Current());
  slot_->lod = std::move(lod);
}

std::vector<std::vector<size_t>> Tensor::lod() const {
  const auto lock = slots_->Enter();
  if (!slot_->is_input) ExpectOwn(*slot_, slot_->claim);
  const skiff::Tensor* output = slot_->is_input ? nullptr : slots_->Find(*slot_);
  return ConvertLevels<size_t>(output ? output->lod() : slot_->lod);
}

void Tensor::ReshapeStrings(size_t) {
  throw skiff::Error("Skiff has no tensors of strings: tokenise the text before the model");
}

void Tensor::CopyStringsFromCpu(const Strings*) { ReshapeStrings(0); }

}  // namespace paddle_infer
