// Operators that the caller supplies, through Options::custom_ops.
//
//   auto op = std::make_shared<skiff::CustomOp>(skiff::CustomOp{"custom_relu"});
//   op->shapes = [](const auto& call) { return std::vector(1, call.inputs[0].shape()); };
//   op->cpu = [](skiff::CustomCall& call) { /* Reads call.inputs, and fills call.outputs. */ };
//   options.custom_ops.push_back(op);
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "skiff/export.h"
#include "skiff/tensor.h"

namespace skiff {

// A boolean is the integer 0 or 1. An empty list may have any type of list.
using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>>;

// One use of an operator in one run.
struct SKIFF_API CustomCall {
  // The tensors of all the slots, in order. The inputs must not be written.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  // How many of those belong to each slot: none if it is optional and absent, or any for a list.
  std::vector<size_t> input_counts;
  std::vector<size_t> output_counts;
  std::map<std::string, Attribute> attributes;

  // For the `cuda` function: the device, which is the thread's current one and holds the tensors,
  // and the cudaStream_t to work on. Skiff waits for the stream afterwards.
  int gpu = -1;
  void* stream = nullptr;

  // Returns a tensor on the call's device, in the memory of an earlier result where it can.
  Tensor Allocate(DType dtype, const std::vector<int64_t>& shape);
  std::vector<Tensor> earlier_results;
};

// The functions may throw, and several sessions may call them at once. Each result must have the
// element type and the number of axes that the model declares for it.
struct CustomOp {
  std::string name;
  // The names of the slots, in the order that the functions want. Only a protobuf program needs
  // them, and only where there are several: Paddle 3's JSON has the order of the definition.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  // Maps an input's slot to the result's slot that replaces it for the rest of the program.
  std::map<std::string, std::string> in_place = {};

  // Returns the shape of each result, and Skiff allocates them. Without a shape rule, the function
  // sets each of `outputs` itself, which suits shapes that depend on the data.
  std::function<std::vector<std::vector<int64_t>>(const CustomCall&)> shapes = {};
  // A model on a GPU uses `cuda` if it is set. In all other cases, the tensors come to the host.
  std::function<void(CustomCall&)> cpu = {};
  std::function<void(CustomCall&)> cuda = {};
};

using CustomOps = std::vector<std::shared_ptr<const CustomOp>>;

// Runs the code of a shared library, which stays loaded, and returns its operators. The library
// defines SkiffCustomOps, as one that is built on paddle/extension.h does by itself.
SKIFF_API CustomOps LoadCustomOps(const std::filesystem::path& library);

// Returns when the work on a cudaStream_t has ended, for callers that do not link CUDA themselves.
SKIFF_API void WaitForStream(void* stream);

}  // namespace skiff

// What a library of operators defines. It appends them to `ops`.
extern "C" SKIFF_EXPORT void SkiffCustomOps(skiff::CustomOps& ops);
