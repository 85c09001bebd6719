// Declares the parts of the extension module: the native API, Paddle Inference's and Lite's.
#pragma once

#include <nanobind/nanobind.h>

namespace skiff::python {

namespace nb = nanobind;

void BindNativeApi(nb::module_& module);
void BindCustomOps(nb::module_& module);
void BindInferenceApi(nb::module_& module);
void BindInferenceConfig(nb::module_& module);
void BindLiteApi(nb::module_& module);

}  // namespace skiff::python
