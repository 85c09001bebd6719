// Binds custom operators. skiff/_custom.py adapts the caller's functions to the calls made here.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "interpreter.h"
#include "skiff/skiff.h"

namespace skiff::python {
namespace {

// A model may be destroyed on a thread that does not hold the GIL.
std::shared_ptr<nb::object> Kept(const nb::object& object) {
  return {new nb::object(object), [](nb::object* kept) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            delete kept;
          }};
}

void CallWithGil(nb::handle function, CustomCall& call) {
  nb::list inputs;
  // The function may keep an array or write to it, so on the host it gets a copy.
  for (const Tensor& input : call.inputs)
    inputs.append(input.on_gpu() ? ToDlpack(input) : ToNumpy(input.Clone()));
  const nb::tuple arguments = nb::make_tuple(inputs, call.input_counts, call.attributes,
                                             reinterpret_cast<uintptr_t>(call.stream));
  const nb::object results = nb::steal(
      SleepingIfExiting([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); }));
  if (!results.is_valid()) throw nb::python_error();
  call.outputs.clear();
  for (const nb::handle result : results) {
    const InputArray array(result, "result " + std::to_string(call.outputs.size()));
    if (array.gpu() >= 0) WaitForStream(call.stream);
    call.outputs.push_back(array.ToTensor().Clone());
  }
}

std::function<void(CustomCall&)> Adapted(const nb::object& function) {
  if (function.is_none()) return {};
  return [kept = Kept(function)](CustomCall& call) {
    const PyGILState_STATE state = SleepingIfExiting(PyGILState_Ensure);
    std::exception_ptr thrown;
    try {
      if (PyErr_Occurred() == nullptr) CallWithGil(*kept, call);
    } catch (nb::python_error& error) {
      error.restore();  // WithoutGil raises it, in place of Skiff's error.
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
    const bool has_raised = PyErr_Occurred() != nullptr;
    PyGILState_Release(state);
    if (thrown) std::rethrow_exception(thrown);
    if (has_raised) throw Error("its function raised an exception");
  };
}

}  // namespace

void BindCustomOps(nb::module_& module) {
  using Names = std::vector<std::string>;
  module.def(
      "add_custom_op",
      [](Options& options, const std::string& name, const Names& inputs, const Names& outputs,
         const std::map<std::string, std::string>& in_place, const nb::object& cpu,
         const nb::object& cuda) {
        options.custom_ops.push_back(std::make_shared<CustomOp>(
            CustomOp{name, inputs, outputs, in_place, {}, Adapted(cpu), Adapted(cuda)}));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("add_custom_library", [](Options& options, const std::filesystem::path& library) {
    std::ranges::copy(LoadCustomOps(library), std::back_inserter(options.custom_ops));
  });
}

}  // namespace skiff::python
