// The allocator that InfRT's clients pass to DenseTensor::AllocateFrom, which ignores it.
#pragma once

#include "paddle/phi/core/dense_tensor.h"

namespace infrt::backends {

class CpuPhiAllocator : public phi::Allocator {};

}  // namespace infrt::backends
