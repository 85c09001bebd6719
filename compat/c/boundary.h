// Carries errors, handles, text and arrays between the C API and the C++ one beneath it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "paddle_inference_api.h"
#include "pd_types.h"

struct PD_Predictor {
  std::unique_ptr<paddle_infer::Predictor> object;
};

struct PD_Tensor {
  std::unique_ptr<paddle_infer::Tensor> object;
};

namespace paddle_c {

using paddle_infer::Config;

void ForgetError() noexcept;
void RecordError(const char* message) noexcept;

// Returns the result of `call`. If that throws, this records the error and returns zero.
template <typename Call>
std::invoke_result_t<Call> Guard(const Call& call) noexcept {
  ForgetError();
  try {
    return call();
  } catch (const std::exception& error) {
    RecordError(error.what());
    return std::invoke_result_t<Call>();
  }
}

template <typename T>
T* NotNull(T* pointer) {
  if (!pointer) throw std::invalid_argument("an argument is NULL");
  return pointer;
}

Config& Of(PD_Config* config);
inline paddle_infer::Predictor& Of(PD_Predictor* predictor) { return *NotNull(predictor)->object; }
inline paddle_infer::Tensor& Of(PD_Tensor* tensor) { return *NotNull(tensor)->object; }
inline std::string Text(const char* text) { return NotNull(text); }

template <typename T>
std::vector<T> Elements(size_t size, const T* data) {
  return size == 0 ? std::vector<T>() : std::vector<T>(NotNull(data), data + size);
}

PD_DataType TypeOf(paddle_infer::DataType type);

// The copy comes from malloc, since bindings pass arrays of their own making to the Destroy
// functions.
template <typename T>
T* NewCopy(const T* elements, size_t size) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some arrays hold pointers.
  auto* copy = static_cast<T*>(std::malloc(std::max<size_t>(size, 1) * sizeof(T)));
  if (!copy) throw std::bad_alloc();
  std::copy_n(elements, size, copy);
  return copy;
}

template <typename Array, typename Range>
Array* NewArray(const Range& elements) {
  const Array array = {elements.size(), NewCopy(elements.data(), elements.size())};
  return NewCopy(&array, 1);
}

template <typename Array, typename Range, typename Convert>
Array* NewArray(const Range& elements, const Convert& convert) {
  std::vector<decltype(convert(elements[0]))> converted(elements.size());
  std::ranges::transform(elements, converted.begin(), convert);
  return NewArray<Array>(converted);
}

inline char* NewChars(const std::string& text) { return NewCopy(text.c_str(), text.size() + 1); }
PD_Cstr* NewText(const std::string& text);
PD_OneDimArrayCstr* NewTexts(const std::vector<std::string>& texts);

}  // namespace paddle_c
