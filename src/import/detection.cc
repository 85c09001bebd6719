#include "import/op.h"

namespace skiff::import {
namespace {

Expr MulticlassNms(Op& op) {
  const ir::Nms nms{op.Int("background_label", 0),
                    static_cast<float>(op.Float("score_threshold")),
                    op.Int("nms_top_k"),
                    static_cast<float>(op.Float("nms_threshold", 0.3)),
                    static_cast<float>(op.Float("nms_eta", 1)),
                    op.Int("keep_top_k"),
                    op.Flag("normalized", true)};
  const std::vector<Expr> found = op.Input("BBoxes").ApplyAll(nms, {op.Input("Scores")});
  const Dim count = op.scope().ReadExtents(found[2].Sum(0), true)[0];
  op.Set("Index", found[1].Slice(0, 0, count));
  op.Set("NmsRoisNum", found[2]);
  return found[0].Slice(0, 0, count);
}

constexpr Rule kRules[] = {
    {"multiclass_nms3", "multiclass_nms3", "BBoxes Scores RoisNum > Out Index NmsRoisNum",
     MulticlassNms},
};

}  // namespace

Family Detection() { return {"Detection", kRules}; }

}  // namespace skiff::import
