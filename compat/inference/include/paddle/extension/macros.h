// PD_CHECK, PD_THROW, and the macros that call a lambda with `data_t` as a tensor's element type.
#pragma once

#include <initializer_list>
#include <sstream>
#include <stdexcept>

#include "../../paddle_tensor.h"

namespace paddle {

class PD_Exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

// The place and the message are two calls, so that PD_THROW may have no message.
struct ThrowAt {
  template <typename... Parts>
  [[noreturn]] void operator()(const Parts&... parts) const {
    std::ostringstream text;
    (void)std::initializer_list<int>{(text << parts, 0)...};
    text << " (" << file << ':' << line << ')';
    throw PD_Exception(text.str());
  }

  const char* file;
  int line;
};

}  // namespace detail
}  // namespace paddle

#define PD_THROW(...) (::paddle::detail::ThrowAt{__FILE__, __LINE__}(__VA_ARGS__))

// The second form keeps the list of the message's parts from being empty, which C++11 forbids.
#define PD_CHECK(...) PD_CHECK_WITH_MESSAGE(__VA_ARGS__, "")
#define PD_CHECK_WITH_MESSAGE(condition, ...)                             \
  do {                                                                    \
    if (!(condition)) PD_THROW("expected " #condition ". ", __VA_ARGS__); \
  } while (false)

#define PD_CASE_OF_TYPE(constant, type, ...) \
  case ::paddle::DataType::constant: {       \
    using data_t = type;                     \
    (void)sizeof(data_t);                    \
    return __VA_ARGS__();                    \
  }
#define PD_FLOATING_CASES(...) \
  PD_CASE_OF_TYPE(FLOAT32, float, __VA_ARGS__) PD_CASE_OF_TYPE(FLOAT64, double, __VA_ARGS__)
#define PD_HALF_CASE(...) PD_CASE_OF_TYPE(FLOAT16, ::paddle::float16, __VA_ARGS__)
#define PD_INTEGRAL_CASES(...)                 \
  PD_CASE_OF_TYPE(INT32, int32_t, __VA_ARGS__) \
  PD_CASE_OF_TYPE(INT64, int64_t, __VA_ARGS__) \
  PD_CASE_OF_TYPE(INT8, int8_t, __VA_ARGS__) PD_CASE_OF_TYPE(UINT8, uint8_t, __VA_ARGS__)
#define PD_SWITCH_ON_TYPE(type, name, ...)                  \
  [&] {                                                     \
    switch (type) {                                         \
      __VA_ARGS__                                           \
      default:                                              \
        PD_THROW(name, " does not take this element type"); \
    }                                                       \
  }()

#define PD_DISPATCH_FLOATING_TYPES(type, name, ...) \
  PD_SWITCH_ON_TYPE(type, name, PD_FLOATING_CASES(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_HALF_TYPES(type, name, ...) \
  PD_SWITCH_ON_TYPE(type, name, PD_FLOATING_CASES(__VA_ARGS__) PD_HALF_CASE(__VA_ARGS__))
#define PD_DISPATCH_INTEGRAL_TYPES(type, name, ...) \
  PD_SWITCH_ON_TYPE(type, name, PD_INTEGRAL_CASES(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES(type, name, ...) \
  PD_SWITCH_ON_TYPE(type, name, PD_FLOATING_CASES(__VA_ARGS__) PD_INTEGRAL_CASES(__VA_ARGS__))

#define PD_VISIT_FLOATING_TYPES PD_DISPATCH_FLOATING_TYPES
#define PD_VISIT_FLOATING_AND_HALF_TYPES PD_DISPATCH_FLOATING_AND_HALF_TYPES
#define PD_VISIT_INTEGRAL_TYPES PD_DISPATCH_INTEGRAL_TYPES
#define PD_VISIT_FLOATING_AND_INTEGRAL_TYPES PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES
