#include "formats/program.h"

#include <utility>

#include "base/check.h"

namespace skiff::formats {

int Program::AddVariable(Variable variable) {
  Check(variables.size() < kMaxVariables, "the program has more than {} variables", kMaxVariables);
  variables.push_back(std::move(variable));
  return static_cast<int>(variables.size()) - 1;
}

void RetainWeights(Program& program) {
  for (Variable& variable : program.variables) {
    if (!variable.weight || variable.weight->is_held) continue;
    variable.weight->load = [copy = variable.weight->load()] { return copy.Clone(); };
    variable.weight->is_held = true;
  }
}

}  // namespace skiff::formats
