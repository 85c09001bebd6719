// Reads and writes a tensor's elements as JSON, without the GIL and with no Python object for each.
#include <nanobind/stl/string.h>

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>

#include "arrays.h"
#include "interpreter.h"
#include "tasks/tasks.h"

namespace skiff::python {
namespace {

// Calls `visit` with a zero of the element type that has this name.
template <typename Visit>
void WithType(std::string_view name, const Visit& visit) {
  const auto is_one_of = [&](auto... zeros) {
    return ((name == NameOf(DTypeOf<decltype(zeros)>()) && (visit(zeros), true)) || ...);
  };
  if (!is_one_of(0.0F, 0.0, int64_t{}, int32_t{}, int16_t{}, int8_t{}, uint8_t{}, false))
    throw Error(std::string(name) + " has no form in JSON");
}

bool IsBetweenValues(char c) {
  return c == ',' || c == '[' || c == ']' || static_cast<unsigned char>(c) <= ' ';
}

template <typename T>
bool Parse(std::string_view word, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = word == "true";
    return value || word == "false";
  } else {
    // A double also takes the numbers that are too small for a float, which round to zero.
    std::conditional_t<std::is_integral_v<T>, T, double> number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    value = static_cast<T>(number);
    return error == std::errc() && end == word.data() + word.size() && std::isfinite(value);
  }
}

// The text is valid JSON. Arrays may be nested in any way, since the elements are in row-major
// order.
template <typename T>
Tensor Read(std::string_view text, int64_t count, const std::string& subject) {
  const auto refuse = [&](const std::string& fault) { throw Error(subject + " has " + fault); };
  const std::string too_few = "fewer than the " + std::to_string(count) + " elements of its shape";
  if (count > std::ssize(text)) refuse(too_few);
  Tensor tensor(DTypeOf<T>(), {count});
  T* const elements = tensor.data<T>();
  int64_t found = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = ++end) {
    while (end < text.size() && !IsBetweenValues(text[end])) ++end;
    if (end == start) continue;
    if (found == count) refuse("more than the " + std::to_string(count) + " elements of its shape");
    if (!Parse(text.substr(start, end - start), elements[found]))
      refuse("no " + std::string(NameOf(tensor.dtype())) + " at index " + std::to_string(found));
    ++found;
  }
  if (found < count) refuse(too_few);
  return tensor;
}

// JSON has no word for what is not finite. These are the ones that Python's parsers read.
template <typename T>
void Append(T value, std::string& text) {
  if constexpr (std::is_same_v<T, bool>) {
    text += value ? "true" : "false";
  } else if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    std::array<char, 32> digits{};
    const std::string_view word(digits.data(),
                                std::to_chars(digits.begin(), digits.end(), value).ptr);
    text += word;
    // A client may take a number without a point for an integer, which has no -0.
    if (std::is_floating_point_v<T> && word.find_first_of(".e") == std::string::npos) text += ".0";
  }
}

nb::object FromJson(const nb::bytes& json, const std::string& dtype, int64_t count,
                    const std::string& subject) {
  const std::string_view text(json.c_str(), json.size());
  Tensor tensor;
  WithoutGil(
      [&] { WithType(dtype, [&]<typename T>(T) { tensor = Read<T>(text, count, subject); }); });
  return ToNumpy(tensor);
}

nb::bytes ToJson(nb::handle object) {
  const InputArray array(object, "array");
  const Tensor tensor = array.ToTensor();
  std::string text = "[";
  WithoutGil([&] {
    WithType(NameOf(tensor.dtype()), [&]<typename T>(T) {
      const T* const elements = tensor.data<T>();
      for (int64_t i = 0; i < tensor.size(); ++i) {
        if (i > 0) text += ',';
        Append(elements[i], text);
      }
    });
  });
  text += ']';
  return nb::bytes(text.data(), text.size());
}

}  // namespace

void BindJsonNumbers(nb::module_& module) {
  module.def("numbers_from_json", &FromJson);
  module.def("numbers_to_json", &ToJson);
}

}  // namespace skiff::python
