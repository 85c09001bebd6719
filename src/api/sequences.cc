#include "api/sequences.h"

#include <algorithm>

#include "base/check.h"

namespace skiff {

std::vector<Tensor> WithOffsetsAppended(const import::Signature& model,
                                        const std::vector<Tensor>& inputs) {
  std::vector<Tensor> extended = inputs;
  for (size_t index : model.sequence_inputs) {
    const Tensor& input = inputs[index];
    const std::string& name = model.inputs[index].name;
    Check(!input.lod().empty(), "the input '{}' needs the offsets of its sequences (LoD)", name);
    Check(input.lod().size() == 1, "the input '{}' has {} levels of LoD; the limit is 1", name,
          input.lod().size());
    const Ints& offsets = input.lod()[0];
    if (offsets.empty() || input.shape().empty() || offsets.front() != 0 ||
        offsets.back() != input.shape()[0] || !std::ranges::is_sorted(offsets)) {
      Fail("the LoD of '{}' is {}, but must rise from 0 to its number of rows", name,
           ToString(offsets));
    }
    extended.push_back(Tensor::Borrow({std::ssize(offsets)}, offsets.data()));
  }
  return extended;
}

void AttachOffsets(const std::vector<size_t>& sequence_outputs, std::vector<Tensor>& results) {
  const size_t count = results.size() - sequence_outputs.size();
  size_t next = count;
  for (size_t index : sequence_outputs) {
    const Tensor& offsets = results[next++];
    results[index].set_lod({{offsets.data<int64_t>(), offsets.data<int64_t>() + offsets.size()}});
  }
  results.resize(count);
}

}  // namespace skiff
