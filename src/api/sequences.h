// Passing sequence offsets (LoD) to and from a graph. A Tensor carries its LoD with it, while a
// graph takes and gives offsets as tensors of their own.
#pragma once

#include <vector>

#include "import/import.h"

namespace skiff {

// Throws if an input lacks the sequences that the model needs.
std::vector<Tensor> WithOffsetsAppended(const import::Signature& model,
                                        const std::vector<Tensor>& inputs);

// Moves the offsets from the end of `results` into the results that `sequence_outputs` lists.
void AttachOffsets(const std::vector<size_t>& sequence_outputs, std::vector<Tensor>& results);

}  // namespace skiff
