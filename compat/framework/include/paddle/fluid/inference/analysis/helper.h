// Paddle's helper that sets an attribute on an operator's message.
#pragma once

#include "paddle/fluid/framework/framework.pb.h"

namespace paddle::inference::analysis {

template <typename T>
void SetAttr(framework::proto::OpDesc* op, const std::string& name, const T& value) {
  op->attrs[name] = value;
}

}  // namespace paddle::inference::analysis
