#include "arrays.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "interpreter.h"
#include "skiff/error.h"

namespace skiff::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype DlpackType(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

// These are in the order of DType.
constexpr std::array kNumpyTypes = {DlpackType(Code::Float, 32), DlpackType(Code::Float, 64),
                                    DlpackType(Code::Float, 16), DlpackType(Code::UInt, 16),
                                    DlpackType(Code::Int, 64),   DlpackType(Code::Int, 32),
                                    DlpackType(Code::Int, 16),   DlpackType(Code::Int, 8),
                                    DlpackType(Code::UInt, 8),   DlpackType(Code::Bool, 8)};

std::optional<DType> FromDlpack(nb::dlpack::dtype type) {
  if (type == DlpackType(Code::Bfloat, 16)) return DType::kBFloat16;
  const auto* found = std::ranges::find(kNumpyTypes, type);
  if (found == kNumpyTypes.end()) return std::nullopt;
  return static_cast<DType>(found - kNumpyTypes.begin());
}

// Calls a function of skiff._arrays. Python code and NumPy's copies can both let go of the GIL.
nb::object CallHelper(const char* name, nb::handle object) {
  const nb::object helper = nb::module_::import_("skiff._arrays").attr(name);
  PyObject* result = SleepingIfExiting(
      [&] { return PyObject_CallFunctionObjArgs(helper.ptr(), object.ptr(), nullptr); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Whether this is exactly a numpy.ndarray. Making a type's name is slow, so the type is remembered.
bool IsNumpy(nb::handle object) {
  static std::atomic<PyObject*> known;
  const nb::handle type = object.type();
  if (known == nullptr && std::strcmp(nb::type_name(type).c_str(), "numpy.ndarray") == 0)
    known = type.ptr();
  return type.ptr() == known;
}

// Copies a strided array into row-major order, and returns the end of what it wrote. Strides count
// elements.
template <size_t kWidth>
std::byte* Gather(const std::byte* source, const int64_t* shape, const int64_t* strides,
                  size_t rank, std::byte* target) {
  const int64_t extent = rank == 0 ? 1 : *shape;
  const int64_t step = rank == 0 ? 0 : *strides * static_cast<int64_t>(kWidth);
  if (rank > 1) {
    for (int64_t i = 0; i < extent; ++i) {
      target = Gather<kWidth>(source + i * step, shape + 1, strides + 1, rank - 1, target);
    }
    return target;
  }
  for (int64_t i = 0; i < extent; ++i) std::memcpy(target + i * kWidth, source + i * step, kWidth);
  return target + extent * kWidth;
}

template <typename Framework>
nb::object Export(Tensor tensor, nb::dlpack::dtype dtype) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int device = tensor.on_gpu() ? nb::device::cuda::value : nb::device::cpu::value;
  const int number = std::max(tensor.gpu(), 0);
  auto kept = std::make_unique<Tensor>(std::move(tensor));
  void* data = kept->raw();
  const nb::capsule owner(kept.release(), [](void* t) noexcept { delete static_cast<Tensor*>(t); });
  return nb::ndarray<Framework>(data, shape.size(), shape.data(), owner, nullptr, dtype, device,
                                number)
      .cast();
}

}  // namespace

InputArray::InputArray(nb::handle object, const std::string& name) {
  // nanobind asks for DLPack inside a `noexcept` function, where no Python code may run.
  const nb::object exported = IsNumpy(object) ? nb::borrow(object) : CallHelper("export", object);
  const bool direct = nb::try_cast(exported, array_, false) && array_.is_valid();
  const nb::object source = direct ? nb::borrow(object) : CallHelper("plain", object);
  const bool is_array = direct || nb::try_cast(source, array_, false);
  const std::optional<DType> dtype = is_array ? FromDlpack(array_.dtype()) : std::nullopt;
  if (!dtype) {
    throw Error("the input '" + name + "' is " +
                nb::str(nb::getattr(source, "dtype", source.type())).c_str() +
                ", which no model takes");
  }
  dtype_ = *dtype;
  const int device = array_.device_type();
  if (gpu() < 0 && device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    throw Error("the input '" + name + "' is on a device that Skiff cannot read");
  }
}

int InputArray::gpu() const {
  const int device = array_.device_type();
  const bool on_gpu =
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  return on_gpu ? array_.device_id() : -1;
}

std::vector<int64_t> InputArray::shape() const {
  return {array_.shape_ptr(), array_.shape_ptr() + array_.ndim()};
}

bool InputArray::is_dense() const {
  int64_t dense_stride = 1;
  for (size_t axis = array_.ndim(); axis-- > 0;) {
    if (array_.shape(axis) > 1 && array_.stride(axis) != dense_stride) return false;
    dense_stride *= static_cast<int64_t>(array_.shape(axis));
  }
  return reinterpret_cast<uintptr_t>(data()) % array_.itemsize() == 0;
}

void InputArray::CopyTo(void* target) const {
  if (array_.size() == 0) return;
  const auto* first = static_cast<const std::byte*>(data());
  if (gpu() < 0) return GatherFrom(first, target);
  // A strided GPU array is downloaded from its lowest element to its highest, and gathered on the
  // host.
  const auto width = static_cast<int64_t>(array_.itemsize());
  int64_t lowest = 0;
  int64_t highest = 0;
  for (size_t axis = 0; axis < array_.ndim(); ++axis) {
    const int64_t reach = (array_.shape_ptr()[axis] - 1) * array_.stride(axis) * width;
    (reach < 0 ? lowest : highest) += reach;
  }
  const Tensor span =
      Tensor::BorrowOnGpu(DType::kUInt8, {highest - lowest + width}, first + lowest, gpu())
          .ToHost();
  GatherFrom(static_cast<const std::byte*>(span.raw()) - lowest, target);
}

void InputArray::GatherFrom(const std::byte* first, void* target) const {
  const size_t width = array_.itemsize();
  const auto gather = width == 8   ? Gather<8>
                      : width == 4 ? Gather<4>
                      : width == 2 ? Gather<2>
                                   : Gather<1>;
  gather(first, array_.shape_ptr(), array_.stride_ptr(), array_.ndim(),
         static_cast<std::byte*>(target));
}

Tensor InputArray::ToTensor() const {
  if (is_dense()) {
    return gpu() < 0 ? Tensor::Borrow(dtype_, shape(), data())
                     : Tensor::BorrowOnGpu(dtype_, shape(), data(), gpu());
  }
  Tensor tensor(dtype_, shape());
  CopyTo(tensor.raw());
  return tensor;
}

bool IsWritable(nb::handle object) {
  nb::ndarray<> array;
  return nb::try_cast(CallHelper("export", object), array, false) && array.is_valid();
}

nb::object ToNumpy(Tensor tensor) {
  const nb::dlpack::dtype dtype = kNumpyTypes.at(static_cast<size_t>(tensor.dtype()));
  return Export<nb::numpy>(std::move(tensor), dtype);
}

nb::object ToDlpack(Tensor tensor) {
  const nb::dlpack::dtype dtype = tensor.dtype() == DType::kBFloat16
                                      ? DlpackType(Code::Bfloat, 16)
                                      : kNumpyTypes.at(static_cast<size_t>(tensor.dtype()));
  return Export<nb::array_api>(std::move(tensor), dtype);
}

}  // namespace skiff::python
