// Paddle's API for custom operators, as an adapter on skiff/custom_op.h. Valid as C++11.
#pragma once

// Operators count on Paddle's header for these.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <iostream>
#include <numeric>

#ifdef PADDLE_WITH_CUDA
#include <cuda_runtime.h>
#endif

#include "extension/build_op.h"
#include "extension/macros.h"
#include "extension/tensor_ops.h"

// This is what skiff::LoadCustomOps asks a library for.
extern "C" PD_PLUGIN_EXPORT inline void SkiffCustomOps(paddle::detail::NativeOps& ops) {
  for (const auto& op : paddle::detail::OpsOfThisLibrary()) ops.push_back(op);
}

namespace phi {
using dtype::bfloat16;
using dtype::float16;
using paddle::AllocationType;
using paddle::CPUPlace;
using paddle::DataType;
using paddle::GPUPlace;
using paddle::Place;
}  // namespace phi
