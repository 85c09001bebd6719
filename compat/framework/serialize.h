// Serialises the framework's programs and tensors, through the engine's protobuf writer.
#pragma once

#include <string>

#include "paddle/fluid/framework/framework.pb.h"
#include "skiff/tensor.h"

namespace paddle::framework {

proto::VarType::Type TypeCodeOf(skiff::DType dtype);

// Appends the tensor as one record of a weight file.
void AppendRecord(const skiff::Tensor& tensor, std::string& file);

}  // namespace paddle::framework
