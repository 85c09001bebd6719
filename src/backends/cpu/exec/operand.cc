// Works out the loops over an operand's rows.
#include "backends/cpu/exec/operand.h"

namespace skiff::cpu {

Rows::Rows(const Operand& operand, const Ints& shape)
    : storage_(operand.storage),
      offset_(operand.offset),
      image_width_(shape.size() == 4 ? shape[2] : 0),
      is_scalar_(operand.columns() == 1),
      is_bf16_(operand.holds_bf16()) {
  // An empty image can be the input of a padded one, which asks for its rows but reads none.
  if (!shape.empty() && operand.rows() > 0)
    loops_ = StridedLoops<1>(std::span(shape).first(shape.size() - 1), {operand.strides});
}

}  // namespace skiff::cpu
