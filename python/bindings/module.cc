// The entry point of the extension module skiff._native, which also turns skiff::Error into a
// Python exception.
#include <cstring>
#include <exception>

#include "bindings.h"
#include "interpreter.h"
#include "skiff/error.h"

namespace {

void TranslateError(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const skiff::Error& error) {
    // A message may quote a path or a damaged file, neither of which need be UTF-8.
    const auto size = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const auto text = nanobind::steal(PyUnicode_DecodeUTF8(error.what(), size, "backslashreplace"));
    PyErr_SetObject(static_cast<PyObject*>(type), text.ptr());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Clients keep their predictors in globals and daemon threads until the process ends.
  nanobind::set_leak_warnings(false);

  PyObject* error = PyErr_NewExceptionWithDoc("skiff.Error", "A bad model, input or option.",
                                              PyExc_RuntimeError, nullptr);
  module.attr("Error") = nanobind::handle(error);
  nanobind::register_exception_translator(TranslateError, error);

  skiff::python::WatchInterpreter();
  skiff::python::BindNativeApi(module);
  skiff::python::BindCustomOps(module);
  skiff::python::BindInferenceApi(module);
  skiff::python::BindLiteApi(module);
}
