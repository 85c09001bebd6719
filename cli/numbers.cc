#include "numbers.h"

#include <algorithm>
#include <charconv>

#include "console.h"

namespace skiff::cli {
namespace {

std::vector<int64_t> ShapeFor(int64_t count, const TensorInfo& input) {
  std::vector<int64_t> shape = input.shape;
  int64_t* open = nullptr;
  int64_t rest = count;
  for (int64_t& extent : shape) {
    if (extent < 0) {
      open = &extent;
      extent = 1;
    }
    rest = extent > 0 && rest % extent == 0 ? rest / extent : 0;
  }
  if (rest == 0 || (rest > 1 && open == nullptr))
    Refuse("{} numbers do not fill the input '{}', which is {}", count, input.name,
           ShapeText(input.shape));
  if (open != nullptr) *open = rest;
  return shape;
}

template <typename T>
Tensor Parse(std::string_view text, const TensorInfo& input) {
  Tensor tensor(input.dtype, ShapeFor(std::ranges::count(text, ',') + 1, input));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::string_view number = text.substr(0, text.find(','));
    text.remove_prefix(std::min(number.size() + 1, text.size()));
    T& value = static_cast<T*>(tensor.raw())[i];
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
    if (error != std::errc() || end != number.data() + number.size() ||
        (input.dtype == DType::kBool && value > 1))
      Refuse("the input '{}' is {}, which cannot hold '{}'", input.name, NameOf(input.dtype),
             number);
  }
  return tensor;
}

}  // namespace

bool LooksLikeNumbers(std::string_view text) {
  return text.find_first_not_of("0123456789+-.eE,") == std::string_view::npos &&
         text.find_first_of("0123456789") != std::string_view::npos;
}

Tensor ParseNumbers(std::string_view text, const TensorInfo& input) {
  switch (input.dtype) {
    case DType::kFloat32:
      return Parse<float>(text, input);
    case DType::kFloat64:
      return Parse<double>(text, input);
    case DType::kInt64:
      return Parse<int64_t>(text, input);
    case DType::kInt32:
      return Parse<int32_t>(text, input);
    case DType::kInt16:
      return Parse<int16_t>(text, input);
    case DType::kInt8:
      return Parse<int8_t>(text, input);
    case DType::kUInt8:
    case DType::kBool:
      return Parse<uint8_t>(text, input);
    default:
      Refuse("the input '{}' is {}: give it in a .npy file", input.name, NameOf(input.dtype));
  }
}

}  // namespace skiff::cli
