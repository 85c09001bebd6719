// Translates Skiff's primitives into OpenVINO's operators.
#pragma once

#include <memory>

#include "backends/npu/vendor.h"

namespace ov {
class Model;
}

namespace skiff::npu {

bool HasOpenVinoForm(const ir::Node& node);
// The model refers to the subgraph's constants, and copies none.
std::shared_ptr<ov::Model> ToOpenVino(const Subgraph& subgraph, const ir::Bindings& bind);

}  // namespace skiff::npu
