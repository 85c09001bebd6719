#pragma once

#include <string>

#include "paddle/fluid/framework/framework.pb.h"
#include "skiff/tensor.h"

namespace paddle::framework {

proto::VarType::Type TypeCodeOf(skiff::DType dtype);

// As one record of a weight file.
void AppendRecord(const skiff::Tensor& tensor, std::string& file);

}  // namespace paddle::framework
