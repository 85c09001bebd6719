#include "quantize/sites.h"

#include <algorithm>
#include <map>
#include <optional>

namespace skiff::quantize {
namespace {

bool IsSum(const Network& network, size_t op) {
  return IsOneOf(network.op(op), "elementwise_add add") && network.ReadsOf(op).size() == 2;
}

std::vector<size_t> SharersOf(const Network& network, const Site& site) {
  // A transformer's residual stream is small beside its weights, and has large outliers.
  if (!site.layers[0].is_conv || network.IsOutput(site.variable)) return {};
  std::vector<size_t> sharers;
  for (const size_t reader : network.ReadersOf(site.variable)) {
    const formats::Operator& op = network.op(reader);
    if (std::ranges::count(site.layers, reader, &Layer::op) > 0 || IsOneOf(op, "shape shape64"))
      continue;
    // An operator that works in place would write to the pair's result.
    if (!IsOneOf(op, "elementwise_add add concat pool2d nearest_interp nearest_interp_v2") ||
        std::ranges::count(network.WritesOf(reader), site.variable) > 0) {
      return {};
    }
    sharers.push_back(reader);
  }
  return sharers;
}

// Returns the layer that gives a variable, but for a batch norm and a bias.
const Layer* LayerBehind(const Network& network, int variable) {
  for (int steps = 0; steps < 3; ++steps) {
    const std::optional<size_t> writer = network.WriterOf(variable);
    if (!writer) break;
    const auto layer = std::ranges::find(network.layers(), *writer, &Layer::op);
    if (layer != network.layers().end()) return &*layer;
    std::vector<int> operands = network.ReadsOf(*writer);
    std::erase_if(operands, [&](int id) { return network.program().variables[id].is_stored; });
    if (!IsOneOf(network.op(*writer), "batch_norm elementwise_add add") || operands.size() != 1)
      break;
    variable = operands[0];
  }
  return nullptr;
}

// Returns the addition that gives a variable, but for a ReLU.
std::optional<size_t> SumBehind(const Network& network, int variable) {
  std::optional<size_t> writer = network.WriterOf(variable);
  if (writer && network.op(*writer).type == "relu" && network.ReadsOf(*writer).size() == 1)
    writer = network.WriterOf(network.ReadsOf(*writer)[0]);
  return writer && IsSum(network, *writer) ? writer : std::nullopt;
}

// Of two layers that are added, one takes the sum into its epilogue. The other's result is stored.
std::optional<Site> ProjectionOf(const Network& network, size_t sum, const Site& result) {
  const std::vector<int>& operands = network.ReadsOf(sum);
  const Layer* first = LayerBehind(network, operands[0]);
  const Layer* second = LayerBehind(network, operands[1]);
  if (first == nullptr || second == nullptr || first->input == second->input || !first->is_conv ||
      first->filters != result.channels || first->channels_first != result.channels_first ||
      network.ReadersOf(operands[0]) != std::vector{sum} || network.IsOutput(operands[0])) {
    return {};
  }
  return Site{operands[0], result.channels, result.channels_first, {}, {sum}, result.stream};
}

}  // namespace

std::vector<Site> FindSites(const Network& network) {
  std::vector<Site> sites;
  std::map<int, size_t> by_variable;
  for (const Layer& layer : network.layers()) {
    if (!network.IsMeasured(layer) ||
        std::ranges::count(network.ReadersOf(layer.input), layer.op) == 0) {
      continue;
    }
    const auto [found, is_new] = by_variable.try_emplace(layer.input, sites.size());
    if (is_new) {
      sites.push_back({layer.input, layer.channels(), layer.channels_first, {}, {}, sites.size()});
    }
    Site& site = sites[found->second];
    if (site.channels == layer.channels() && site.channels_first == layer.channels_first)
      site.layers.push_back(layer);
  }
  for (Site& site : sites) site.sharers = SharersOf(network, site);

  for (size_t i = 0, count = sites.size(); i < count; ++i) {
    const std::optional<size_t> sum = SumBehind(network, sites[i].variable);
    if (!sum) continue;
    for (const int operand : network.ReadsOf(*sum)) {
      const auto found = by_variable.find(operand);
      if (found == by_variable.end()) continue;
      const Site& addend = sites[found->second];
      if (!addend.sharers.empty() && addend.channels == sites[i].channels)
        sites[i].stream = addend.stream;
    }
    if (auto projection = ProjectionOf(network, *sum, sites[i])) sites.push_back(*projection);
  }
  return sites;
}

}  // namespace skiff::quantize
