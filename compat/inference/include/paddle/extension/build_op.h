// PD_BUILD_OP, which registers an operator when its program or library starts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../../paddle_tensor.h"

namespace skiff {
struct CustomOp;
}  // namespace skiff

namespace paddle {

inline std::string Vec(const std::string& slot) { return slot + "@VECTOR"; }
inline std::string Optional(const std::string& slot) { return slot + "@OPTIONAL"; }
inline std::string Grad(const std::string& slot) { return slot + "@GRAD"; }

struct none_t {};
constexpr none_t none{};

template <typename T>
class optional {
 public:
  optional() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  optional(none_t) {}
  optional(T value) : value_(std::move(value)), is_set_(true) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return is_set_; }
  bool is_initialized() const { return is_set_; }
  T* get_ptr() { return is_set_ ? &value_ : nullptr; }
  const T* get_ptr() const { return is_set_ ? &value_ : nullptr; }
  T& get() { return value_; }
  const T& get() const { return value_; }
  T& operator*() { return value_; }
  const T& operator*() const { return value_; }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

 private:
  T value_{};
  bool is_set_ = false;
};

namespace detail {

// Hands a kernel its arguments one after another, and takes its results.
class KernelArguments {
 public:
  // The next input slot. The kernel may change it if it is in place.
  virtual std::vector<Tensor>& NextTensors() = 0;
  virtual Tensor& NextTensor() = 0;
  // The next result, for a kernel that takes a pointer to each.
  virtual Tensor* NextResult() = 0;
  virtual std::vector<int64_t> NextIntegers(bool is_scalar) = 0;
  virtual std::vector<double> NextReals(bool is_scalar) = 0;
  virtual std::string NextText() = 0;
  virtual std::vector<std::string> NextTexts() = 0;
  virtual void SetResults(const std::vector<Tensor>& results) = 0;

 protected:
  ~KernelArguments() = default;
};

// It holds one argument during the call. This general form is that of an attribute's number.
template <typename T, typename = void>
struct Argument {
  static_assert(std::is_arithmetic<T>::value, "Skiff cannot give a kernel this type of argument");
  explicit Argument(KernelArguments& source)
      : value(std::is_floating_point<T>::value ? static_cast<T>(source.NextReals(true)[0])
                                               : static_cast<T>(source.NextIntegers(true)[0])) {}
  T value;
};

template <typename T>
struct Argument<std::vector<T>, typename std::enable_if<std::is_arithmetic<T>::value>::type> {
  explicit Argument(KernelArguments& source) {
    std::is_floating_point<T>::value ? Assign(source.NextReals(false))
                                     : Assign(source.NextIntegers(false));
  }
  template <typename From>
  void Assign(const std::vector<From>& numbers) {
    for (const From number : numbers) value.push_back(static_cast<T>(number));
  }
  std::vector<T> value;
};

template <>
struct Argument<std::string> {
  explicit Argument(KernelArguments& source) : value(source.NextText()) {}
  std::string value;
};

template <>
struct Argument<std::vector<std::string>> {
  explicit Argument(KernelArguments& source) : value(source.NextTexts()) {}
  std::vector<std::string> value;
};

template <>
struct Argument<Tensor> {
  explicit Argument(KernelArguments& source) : value(source.NextTensor()) {}
  Tensor& value;
};

template <>
struct Argument<std::vector<Tensor>> {
  explicit Argument(KernelArguments& source) : value(source.NextTensors()) {}
  std::vector<Tensor>& value;
};

template <>
struct Argument<Tensor*> {
  explicit Argument(KernelArguments& source) : value(source.NextResult()) {}
  Tensor* value;
};

// An optional argument is a copy, and so is swapped back after the call.
template <typename T>
struct Argument<optional<T>> {
  explicit Argument(KernelArguments& source) : slot(source.NextTensors()) {
    if (slot.empty()) return;
    value = T();
    Swap(*value);
  }
  Argument(const Argument&) = delete;
  Argument& operator=(const Argument&) = delete;
  ~Argument() {
    if (value) Swap(*value);
  }
  void Swap(std::vector<Tensor>& tensors) { slot.swap(tensors); }
  void Swap(Tensor& tensor) {
    if (!slot.empty()) std::swap(slot[0], tensor);
  }

  std::vector<Tensor>& slot;
  optional<T> value;
};

// Reads the arguments that are left, in order, and then calls the kernel.
template <typename... Left>
struct Caller {
  template <typename... Parameters, typename... Read>
  static void Call(KernelArguments&, void (*kernel)(Parameters...), Read&... read) {
    kernel(read...);
  }
  template <typename... Parameters, typename... Read>
  static void Call(KernelArguments& source, std::vector<Tensor> (*kernel)(Parameters...),
                   Read&... read) {
    source.SetResults(kernel(read...));
  }
};

template <typename Next, typename... Left>
struct Caller<Next, Left...> {
  template <typename Kernel, typename... Read>
  static void Call(KernelArguments& source, Kernel kernel, Read&... read) {
    Argument<typename std::decay<Next>::type> next(source);
    Caller<Left...>::Call(source, kernel, read..., next.value);
  }
};

using KernelFunction = std::function<void(KernelArguments&)>;

template <typename Result, typename... Parameters>
KernelFunction MakeKernel(Result (*kernel)(Parameters...)) {
  return [kernel](KernelArguments& source) { Caller<Parameters...>::Call(source, kernel); };
}

struct OpDefinition {
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> attributes;  // Each is "name: type".
  std::unordered_map<std::string, std::string> in_place;
  KernelFunction kernel;
  bool has_cuda = false;
};

using NativeOps = std::vector<std::shared_ptr<const skiff::CustomOp>>;

// Makes the native operator, and gives it to all the predictors that are made from now on.
PD_INFER_DECL std::shared_ptr<const skiff::CustomOp> Register(const OpDefinition& definition);

// It is hidden, so that each library has a list of its own.
PD_PLUGIN_LOCAL inline NativeOps& OpsOfThisLibrary() {
  static NativeOps ops;
  return ops;
}

}  // namespace detail

class OpMetaInfoBuilder {
 public:
  OpMetaInfoBuilder(const std::string& name, bool has_cuda) {
    definition_.name = name;
    definition_.has_cuda = has_cuda;
  }

  OpMetaInfoBuilder& Inputs(const std::vector<std::string>& names) {
    definition_.inputs = names;
    return *this;
  }
  OpMetaInfoBuilder& Outputs(const std::vector<std::string>& names) {
    definition_.outputs = names;
    return *this;
  }
  OpMetaInfoBuilder& Attrs(const std::vector<std::string>& attributes) {
    definition_.attributes = attributes;
    return *this;
  }
  OpMetaInfoBuilder& SetInplaceMap(const std::unordered_map<std::string, std::string>& slots) {
    definition_.in_place = slots;
    return *this;
  }
  OpMetaInfoBuilder& SetKernelFn(const detail::KernelFunction& kernel) {
    definition_.kernel = kernel;
    return *this;
  }

  // Skiff needs none of these: the model declares the results' types, and the kernel their shapes.
  OpMetaInfoBuilder& SetInferShapeFn(std::nullptr_t) { return *this; }
  OpMetaInfoBuilder& SetInferDtypeFn(std::nullptr_t) { return *this; }
  OpMetaInfoBuilder& SetTrtInferShapeFn(std::nullptr_t) { return *this; }
  OpMetaInfoBuilder& SetTrtSupportsFormatConfig(const std::vector<std::string>&) { return *this; }

  const detail::OpDefinition& definition() const { return definition_; }

 private:
  detail::OpDefinition definition_;
};

namespace detail {

struct PD_PLUGIN_LOCAL Registration {
  Registration(const OpMetaInfoBuilder& builder) {  // NOLINT(google-explicit-constructor)
    OpsOfThisLibrary().push_back(Register(builder.definition()));
  }
};

}  // namespace detail
}  // namespace paddle

// A kernel gets tensors on the GPU only if it was built for that. Otherwise they come to the host.
#if defined(PADDLE_WITH_CUDA) || defined(__CUDACC__)
#define PD_OP_BUILDER(name) ::paddle::OpMetaInfoBuilder(#name, true)
#else
#define PD_OP_BUILDER(name) ::paddle::OpMetaInfoBuilder(#name, false)
#endif

#define PD_BUILD_OP(name) \
  static const ::paddle::detail::Registration pd_registration_of_##name = PD_OP_BUILDER(name)
// Gradients compile, and are never registered.
#define PD_BUILD_GRAD_OP(name) \
  static const ::paddle::OpMetaInfoBuilder pd_gradient_of_##name = PD_OP_BUILDER(name)
#define PD_BUILD_DOUBLE_GRAD_OP(name) \
  static const ::paddle::OpMetaInfoBuilder pd_second_gradient_of_##name = PD_OP_BUILDER(name)

#define PD_KERNEL(...) ::paddle::detail::MakeKernel(&__VA_ARGS__)
#define PD_INFER_SHAPE(...) (static_cast<void>(&__VA_ARGS__), nullptr)
#define PD_INFER_DTYPE PD_INFER_SHAPE
#define PD_TRT_INFER_SHAPE PD_INFER_SHAPE
