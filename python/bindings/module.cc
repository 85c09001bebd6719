// The entry point of the extension module skiff._native, which also turns skiff::Error into a
// Python exception.
#include "bindings.h"
#include "errors.h"
#include "interpreter.h"
#include "skiff/error.h"

NB_MODULE(_native, module) {
  // Clients keep their predictors in globals and daemon threads until the process ends.
  nanobind::set_leak_warnings(false);

  skiff::python::AddException<skiff::Error>(module, "skiff.Error", "A bad model, input or option.",
                                            PyExc_RuntimeError);

  skiff::python::WatchInterpreter();
  skiff::python::BindNativeApi(module);
  skiff::python::BindCustomOps(module);
  skiff::python::BindInferenceApi(module);
  skiff::python::BindLiteApi(module);
}
