#pragma once

#include "paddle/phi/core/dense_tensor.h"

namespace infrt::backends {

class CpuPhiAllocator : public phi::Allocator {};

}  // namespace infrt::backends
