// Declares the two halves of the extension module: the native API and Paddle's inference API.
#pragma once

#include <nanobind/nanobind.h>

namespace skiff::python {

namespace nb = nanobind;

void BindNativeApi(nb::module_& module);
void BindInferenceApi(nb::module_& module);

}  // namespace skiff::python
