#include "import/op.h"

namespace skiff::import {
namespace {

Expr Gather(Op& op) {
  Expr index = op.Input("Index");
  if (index.rank() == 2) index = index.Squeeze(1);
  return op.Input().Gather(index, op.Int("Axis|axis", 0));
}

Expr LookUp(Op& op, const Expr& ids) {
  const Expr rows = op.Input("W").Gather(ids);
  const int64_t padding = op.Int("padding_idx", -1);
  if (padding == -1) return rows;
  return Select(Equal(ids, Dim(padding)).Unsqueeze(-1), rows.Like(0), rows);
}

constexpr Rule kRules[] = {
    {"gather", "gather", "X Index axis", Gather},
    {"lookup_table_v2", "embedding", "Ids W", [](Op& op) { return LookUp(op, op.Input("Ids")); }},
    {"lookup_table", "", "W Ids", [](Op& op) { return LookUp(op, op.Input("Ids").Squeeze(-1)); }},
};

}  // namespace

Family Indexing() { return {"Gathering and scattering", kRules}; }

}  // namespace skiff::import
