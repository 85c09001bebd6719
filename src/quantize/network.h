// The flow of tensors through a program's first block, and its layers: the convolutions and matrix
// products that have stored weights.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/program.h"

namespace skiff::quantize {

struct Layer {
  size_t op = 0;
  // These are variables.
  int input = 0;
  int weights = 0;
  int result = 0;

  bool is_conv = false;
  bool channels_first = false;
  bool is_padded = false;
  int filter_axis = 0;  // Of the weights.
  int64_t filters = 0;
  int64_t groups = 1;
  int64_t depth = 0;  // A filter reads this many channels.
  int64_t height = 1;
  int64_t width = 1;
  int64_t dilation = 1;
  int64_t strides = 1;  // The input has this many pixels for each of the result's.

  int64_t channels() const { return depth * groups; }
  int64_t taps() const { return height * width; }
  int64_t weight_count() const { return filters * depth * taps(); }
  // The input's channel that a filter meets at `index` of its depth.
  int64_t ChannelOf(int64_t filter, int64_t index) const {
    return filter / (filters / groups) * depth + index;
  }
  // Where the first tap's weight is stored. The other taps follow it.
  int64_t OffsetOf(int64_t filter, int64_t index) const {
    return filter_axis == 0 ? (filter * depth + index) * taps() : index * filters + filter;
  }
};

class Network {
 public:
  // The program must outlive the network.
  explicit Network(const formats::Program& program);

  const formats::Program& program() const { return program_; }
  const formats::Operator& op(size_t index) const { return program_.blocks[0].operators[index]; }
  // These are in the program's order.
  const std::vector<Layer>& layers() const { return layers_; }

  // These list variables, with those of the operator's inner blocks.
  const std::vector<int>& ReadsOf(size_t op) const { return reads_[op]; }
  const std::vector<int>& WritesOf(size_t op) const { return writes_[op]; }
  // The last operator that writes a variable, and those that read it from then on.
  std::optional<size_t> WriterOf(int variable) const { return uses_[variable].writer; }
  const std::vector<size_t>& ReadersOf(int variable) const { return uses_[variable].readers; }
  bool IsWrittenOnce(int variable) const { return uses_[variable].writes == 1; }
  bool IsOutput(int variable) const;

  // The tensors by which error is measured. These are the outputs, up to the point where the model
  // sorts or picks elements, as NMS does: past it, the least change can give another shape.
  const std::vector<int>& measured() const { return measured_; }
  // Whether the layer's error reaches one of those.
  bool IsMeasured(const Layer& layer) const { return reaches_measured_[layer.op]; }

 private:
  struct Uses {
    int writes = 0;
    std::optional<size_t> writer;
    std::vector<size_t> readers;
  };

  void FindMeasured();

  const formats::Program& program_;
  std::vector<std::vector<int>> reads_;
  std::vector<std::vector<int>> writes_;
  std::vector<Uses> uses_;
  std::vector<Layer> layers_;
  std::vector<int> measured_;
  std::vector<bool> reaches_measured_;
};

// Whether the operator's type is among `types`, which are separated by spaces.
bool IsOneOf(const formats::Operator& op, std::string_view types);

// Finds a variable of `program` in an edited copy, by its name.
std::optional<int> CounterpartOf(int variable, const formats::Program& program,
                                 const formats::Program& copy);

}  // namespace skiff::quantize
