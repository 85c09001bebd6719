#pragma once

#include <nanobind/nanobind.h>

namespace skiff::python {

namespace nb = nanobind;

void BindNativeApi(nb::module_& module);
void BindInferenceApi(nb::module_& module);

}  // namespace skiff::python
