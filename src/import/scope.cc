#include "import/scope.h"

#include <algorithm>

#include "base/check.h"
#include "base/dtype.h"
#include "import/op.h"
#include "ir/tracked_extents.h"
#include "reference/evaluate.h"
#include "reference/kernels.h"

namespace skiff::import {

const Content& Scope::Read(int id) {
  if (const auto found = contents_.find(id); found != contents_.end()) return found->second;
  const formats::Variable& variable = program_.variables[id];
  Check(variable.weight.has_value(), "the variable '{}' is read before it is set", variable.name);
  const formats::Weight& weight = *variable.weight;
  const Expr stored(builder_,
                    builder_.Add(ir::Constant{weight.dtype, weight.shape, weight.load}, {}));
  return contents_[id] = {stored.Cast(ComputeType(weight.dtype))};
}

void Scope::Run(const formats::Block& block) {
  for (const formats::Operator& source : block.operators) {
    try {
      builder_.set_origin(source.type);
      Op(*this, source, *FindRule(program_.dialect, source.type)).Emit();
    } catch (const Error& error) {
      const auto result = std::ranges::find_if(
          source.outputs, [](const formats::Slot& slot) { return !slot.variables.empty(); });
      if (result == source.outputs.end()) Fail("{}: {}", source.type, error.what());
      Fail("{} (giving '{}'): {}", source.type, program_.variables[result->variables[0]].name,
           error.what());
    }
  }
}

std::vector<Dim> Scope::ReadExtents(const Expr& x, bool non_negative) {
  if (auto tracked = ir::TrackedExtents(x.value())) return *tracked;
  if (const auto known = read_extents_.find(x.value()); known != read_extents_.end())
    return known->second;
  Check(x.size().value() <= ir::kMaxTrackedExtents, "a shape has {} entries; the limit is {}",
        x.size().value(), ir::kMaxTrackedExtents);

  // Only the parts that really depend on data are read when the model runs.
  std::vector<Dim> extents;
  const ir::Value* value = x.value();
  if (value->is_constant) {
    extents = ir::ToShape(reference::ToInts(reference::Evaluate(x.Cast(DType::kInt64).value())));
  } else if (value->From<ir::Reshape>() != nullptr ||
             (value->From<ir::Cast>() != nullptr && IsIndex(value->dtype) &&
              IsIndex(value->Operand(0)->dtype)) ||
             (value->From<ir::Concat>() != nullptr && value->From<ir::Concat>()->axis == 0)) {
    for (ir::Value* part : value->producer->inputs)
      std::ranges::move(ReadExtents(x.Sibling(part), non_negative), std::back_inserter(extents));
  } else {
    extents = builder_.ReadExtents(x.value(), non_negative);
  }
  return read_extents_[value] = extents;
}

}  // namespace skiff::import
