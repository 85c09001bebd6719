#include "import/rule.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "import/ops/fused.h"

namespace skiff::import {
namespace {

using Index = std::unordered_map<std::string_view, const Rule*>;

Index IndexBy(std::span<const Family> families, std::string_view Rule::* names) {
  Index index;
  for (const Family& family : families) {
    for (const Rule& rule : family.rules) {
      for (std::string_view name : Words(rule.*names)) index.emplace(name, &rule);
    }
  }
  return index;
}

}  // namespace

std::span<const Family> Families() {
  static const std::array kFamilies = {Activations(),
                                       Functions(),
                                       SpecialFunctions(),
                                       Arithmetic(),
                                       ComplexNumbers(),
                                       Convolutions(),
                                       Windows(),
                                       Resampling(),
                                       Normalization(),
                                       MatrixMultiplication(),
                                       LinearAlgebra(),
                                       Transformers(),
                                       FourierTransforms(),
                                       Reductions(),
                                       Statistics(),
                                       Ordering(),
                                       Losses(),
                                       Creation(),
                                       Randomness(),
                                       Shaping(),
                                       Slicing(),
                                       Rearrangements(),
                                       Indexing(),
                                       Segments(),
                                       Boxes(),
                                       NmsAndProposals(),
                                       Regions(),
                                       Recurrent(),
                                       Sequences(),
                                       Quantization(),
                                       ControlFlow(),
                                       TensorArrays()};
  return kFamilies;
}

const Rule* FindRule(formats::Dialect dialect, std::string_view type) {
  static const Index kFluid = IndexBy(Families(), &Rule::fluid_names);
  static const Index kPir = IndexBy(Families(), &Rule::pir_names);
  static const Index kFused = IndexBy(std::array{Fused()}, &Rule::fluid_names);
  const auto in = [&](const Index& index) {
    const auto found = index.find(type);
    return found == index.end() ? nullptr : found->second;
  };
  if (dialect == formats::Dialect::kPir) return in(kPir);
  const Rule* standard = in(kFluid);
  const Rule* fused = in(kFused);
  return standard == nullptr || (fused != nullptr && dialect == formats::Dialect::kLite) ? fused
                                                                                         : standard;
}

std::vector<std::string_view> Words(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

}  // namespace skiff::import
