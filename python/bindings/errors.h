// Turns a C++ exception into a Python one.
#pragma once

#include <cstring>
#include <exception>

#include "bindings.h"

namespace skiff::python {

// Adds a Python exception to the module, and raises it for `Thrown`. A class must be added after
// its base.
template <typename Thrown>
void AddException(nb::module_& module, const char* name, const char* doc, nb::handle base) {
  PyObject* type = PyErr_NewExceptionWithDoc(name, doc, base.ptr(), nullptr);
  module.attr(std::strrchr(name, '.') + 1) = nb::handle(type);
  const auto translate = [](const std::exception_ptr& thrown, void* raised) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Thrown& error) {
      // A message may quote a path or a damaged file, neither of which need be UTF-8.
      const auto size = static_cast<Py_ssize_t>(std::strlen(error.what()));
      const auto text = nb::steal(PyUnicode_DecodeUTF8(error.what(), size, "backslashreplace"));
      PyErr_SetObject(static_cast<PyObject*>(raised), text.ptr());
    }
  };
  nb::register_exception_translator(translate, type);
}

}  // namespace skiff::python
