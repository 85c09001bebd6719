// Passing sequence offsets (LoD) to and from a graph. A Tensor carries its LoD with it, while a
// graph takes and gives offsets as tensors of their own, after all the others.
#pragma once

#include <vector>

#include "api/model_impl.h"

namespace skiff {

// Throws if an input lacks the sequences that the model needs.
std::vector<Tensor> WithOffsetsAppended(const Model::Impl& model,
                                        const std::vector<Tensor>& inputs);

std::vector<Tensor> WithOffsetsAttached(const Model::Impl& model, std::vector<Tensor> results);

}  // namespace skiff
