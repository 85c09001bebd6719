#include "quantize/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/check.h"
#include "base/evenly_spaced.h"
#include "base/float_mode.h"
#include "import/buffers.h"
#include "quantize/relative_error.h"
#include "quantize/reporter.h"
#include "quantize/rewrite.h"
#include "quantize/runner.h"
#include "quantize/samples.h"

namespace skiff::quantize {
namespace {

// Time is estimated in multiplications. Moving a weight or an activation costs this many.
constexpr double kWeightCost = 8;
constexpr double kElementCost = 12;
// A layer on one pixel that takes less of the time, as in a squeeze-excite block, stays in floats.
constexpr double kNegligible = 0.002;
// These bound the samples on which one layer is tried, and those on which a choice is checked.
constexpr double kTrialCost = 3e10;
constexpr double kCheckCost = 4e11;
constexpr double kLeastChecks = 4;
constexpr double kExpectedBytes = 256 << 20;
// The error on the calibration's own samples flatters, since none of their values is clipped. So
// one in this many only serves for checking, if there are enough.
constexpr size_t kHeldOut = 4;
constexpr size_t kLeastToHoldOut = 16;

// A site's layers or its sharers, which go in or out of int8 together.
struct Unit {
  size_t site;
  bool Choice::* part;
  double saving;
  std::optional<double> error = {};
};

class Search {
 public:
  Search(const SourceProgram& source, const std::vector<Sample>& samples,
         const QuantizeOptions& options)
      : source_(source),
        samples_(samples),
        max_error_(options.max_error),
        engine_(InFp32(options.engine)),
        report_(options.on_progress, options.engine),
        network_(source.program) {
    const bool holds_out = samples.size() >= kLeastToHoldOut;
    for (size_t i = 0; i < samples.size(); ++i) {
      const bool is_held_out = holds_out && i % kHeldOut == kHeldOut - 1;
      if (!is_held_out) calibrating_.push_back(i);
      if (is_held_out || !holds_out) checked_.push_back(i);
    }
  }

  Quantized Run() {
    Calibrate();
    Expect();
    size_t count = units_.size();
    report_("checking", 0, 1);
    double error = count == 0 ? 0 : ErrorOf(First(count), checked_.size());
    if (!(error <= max_error_)) {
      Rank();
      // The error grows with the count but for noise, and the count that is kept has been checked.
      const size_t rounds = std::bit_width(count);
      size_t too_many = std::exchange(count, 0);
      error = 0;
      for (size_t round = 0; too_many - count > 1; ++round) {
        report_("choosing layers", round, rounds);
        const size_t middle = std::midpoint(count, too_many);
        const double found = ErrorOf(First(middle), checked_.size());
        if (found <= max_error_) error = found;
        (found <= max_error_ ? count : too_many) = middle;
      }
    }
    const std::vector<Choice> choices = First(count);
    return {Rewrite(source_, sites_, choices), ReportOf(choices, error)};
  }

 private:
  const std::vector<Tensor>& RunSample(Runner& runner, size_t index) const try {
    return runner.Run(samples_[index]);
  } catch (const Error& error) {
    Fail("sample {}: {}", index, error.what());
  }

  // Also notes the multiplications of every layer, even one that can never be int8.
  std::vector<Statistics> Observe(const std::vector<Site>& sites) {
    std::vector<int> variables;
    std::vector<Statistics> statistics;
    for (const Site& site : sites) {
      variables.push_back(site.variable);
      statistics.emplace_back(site, calibrating_.size());
    }
    // A layer's operator gives its input's place in `variables`.
    std::map<size_t, size_t> input_of;
    for (const Layer& layer : network_.layers()) {
      input_of[layer.op] = std::ranges::find(variables, layer.input) - variables.begin();
      if (input_of[layer.op] == variables.size()) variables.push_back(layer.input);
    }
    report_("calibrating", 0, calibrating_.size());
    Runner runner(source_.program, variables, engine_);
    for (size_t i = 0; i < calibrating_.size(); ++i) {
      const std::vector<Tensor>& tensors = RunSample(runner, calibrating_[i]);
      for (size_t k = 0; k < sites.size(); ++k) statistics[k].Add(tensors[k]);
      for (const Layer& layer : network_.layers()) {
        const double rows =
            static_cast<double>(tensors[input_of[layer.op]].size()) / layer.channels();
        work_[layer.op] += rows / layer.strides * layer.weight_count() / calibrating_.size();
      }
      report_("calibrating", i + 1, calibrating_.size());
    }
    return statistics;
  }

  // Returns the time that a site's layers take on a sample.
  double CostOf(const Site& site, const Statistics& statistics) const {
    const double rows = static_cast<double>(statistics.count()) / calibrating_.size();
    double cost = kElementCost * rows * site.channels;
    for (const Layer& layer : site.layers)
      cost += work_.at(layer.op) + kWeightCost * layer.weight_count();
    return cost;
  }

  void Calibrate() {
    const std::vector<Site> sites = FindSites(network_);
    const std::vector<Statistics> statistics = Observe(sites);
    std::vector<double> costs;
    costs.reserve(sites.size());
    for (size_t i = 0; i < sites.size(); ++i) costs.push_back(CostOf(sites[i], statistics[i]));
    cost_ = std::reduce(costs.begin(), costs.end(), 1.0);

    std::map<size_t, std::vector<ObservedSite>> streams;
    for (size_t i = 0; i < sites.size(); ++i) {
      const bool is_one_pixel = statistics[i].count() == statistics[i].items();
      if (statistics[i].is_usable() && !(is_one_pixel && costs[i] < kNegligible * cost_))
        streams[sites[i].stream].push_back({&sites[i], &statistics[i]});
    }
    Check(!streams.empty(), "every layer's input is empty or not finite on these samples");
    for (const auto& [number, stream] : streams) {
      std::vector<Coding> codings = ChooseCodings(source_.program, stream);
      for (size_t i = 0; i < stream.size(); ++i) {
        report_("rounding weights", sites_.size(), sites.size());
        AddSite(stream[i], std::move(codings[i]), costs[stream[i].site - sites.data()]);
      }
    }
  }

  void AddSite(ObservedSite observed, Coding coding, double cost) {
    const auto& [site, statistics] = observed;
    CalibratedSite calibrated = {*site, std::move(coding), {}, {}};
    for (int64_t c = 0; c < site->channels; ++c) calibrated.means.push_back(statistics->Mean(c));
    for (const Layer& layer : site->layers) {
      const Tensor weights = source_.program.variables[layer.weights].weight.value().load();
      auto rounded = RoundWeights(layer, weights, *statistics, calibrated.coding);
      if (!rounded) return;
      calibrated.weights.push_back(*std::move(rounded));
    }
    const double elements = static_cast<double>(statistics->count()) * site->channels;
    if (!site->layers.empty()) units_.push_back({sites_.size(), &Choice::layers, cost});
    if (!site->sharers.empty()) {
      units_.push_back(
          {sites_.size(), &Choice::sharers, 2 * kElementCost * elements / calibrating_.size()});
    }
    sites_.push_back(std::move(calibrated));
  }

  // Keeps what the float model gives on as many samples as time and memory allow. Their order
  // spreads each prefix over all of them.
  void Expect() {
    const auto wanted = static_cast<size_t>(std::max(kCheckCost / cost_, kLeastChecks));
    std::vector<size_t> order = EvenlySpaced(std::exchange(checked_, {}), wanted);
    std::ranges::sort(order, {}, [](size_t i) { return i * 0x9e3779b97f4a7c15U; });
    Runner runner(source_.program, network_.measured(), engine_);
    double bytes = 0;
    for (size_t i = 0; i < order.size() && bytes < kExpectedBytes; ++i) {
      report_("running in fp32", i, order.size());
      checked_.push_back(order[i]);
      expected_.push_back(RunSample(runner, order[i]));
      for (const Tensor& tensor : expected_.back()) bytes += static_cast<double>(tensor.bytes());
    }
  }

  std::vector<Choice> First(size_t count) const {
    std::vector<Choice> choices(sites_.size());
    for (const Unit& unit : std::span(units_).first(count)) choices[unit.site].*unit.part = true;
    // Sharing saves nothing while the site's layers read floats.
    for (size_t i = 0; i < choices.size(); ++i) {
      if (!choices[i].layers && !sites_[i].site.layers.empty()) choices[i].sharers = false;
    }
    return choices;
  }

  // Returns the largest error of a measured tensor, on the first `count` of the checked samples.
  double ErrorOf(const std::vector<Choice>& choices, size_t count) const {
    formats::Program program = Rewrite(source_, sites_, choices).program;
    std::vector<int> variables;
    for (const int variable : network_.measured())
      variables.push_back(CounterpartOf(variable, source_.program, program).value());
    Runner runner(std::move(program), variables, engine_);
    std::vector<RelativeError> errors(variables.size());
    for (size_t i = 0; i < count; ++i) {
      const std::vector<Tensor>& actual = RunSample(runner, checked_[i]);
      for (size_t k = 0; k < errors.size(); ++k) errors[k].Add(expected_[i][k], actual[k]);
    }
    return std::ranges::max(errors, {}, &RelativeError::value).value();
  }

  // Tries each unit by itself. Independent errors add as squares, so the best units are those with
  // the least squared error for their saving, unless they alone exceed the bound.
  void Rank() {
    const size_t count =
        std::clamp<size_t>(static_cast<size_t>(kTrialCost / cost_), 1, checked_.size());
    for (size_t i = 0; i < units_.size(); ++i) {
      report_("trying layers", i, units_.size());
      std::vector<Choice> alone(sites_.size());
      alone[units_[i].site].*units_[i].part = true;
      units_[i].error = ErrorOf(alone, count);
    }
    std::ranges::stable_sort(units_, {}, [&](const Unit& unit) {
      const double error = unit.error.value();
      return std::pair(error > max_error_, error * error / unit.saving);
    });
  }

  QuantizeReport ReportOf(const std::vector<Choice>& choices, double error) const {
    std::map<size_t, const Unit*> unit_of;
    for (const Unit& unit : units_) {
      if (unit.part != &Choice::layers) continue;
      for (const Layer& layer : sites_[unit.site].site.layers) unit_of[layer.op] = &unit;
    }
    double total = 0;
    for (const auto& [op, work] : work_) total += work;
    QuantizeReport report = {.error = error};
    for (const Layer& layer : network_.layers()) {
      QuantizedLayer& row = report.layers.emplace_back();
      row.name = source_.program.variables[layer.weights].name;
      row.type = network_.op(layer.op).type;
      row.work = work_.at(layer.op) / total;
      if (!unit_of.contains(layer.op)) continue;
      row.is_int8 = choices[unit_of[layer.op]->site].layers;
      row.error = unit_of[layer.op]->error;
      if (row.is_int8) report.int8_work += row.work;
    }
    return report;
  }

  const SourceProgram& source_;
  const std::vector<Sample>& samples_;
  double max_error_;
  Options engine_;
  Reporter report_;
  Network network_;
  std::vector<CalibratedSite> sites_;
  std::vector<Unit> units_;
  std::map<size_t, double> work_;  // The key is a layer's operator.
  double cost_ = 1;                // That of one sample.
  // These two list samples.
  std::vector<size_t> calibrating_;
  std::vector<size_t> checked_;
  std::vector<std::vector<Tensor>> expected_;
};

}  // namespace

std::optional<std::string> ObstacleIn(const formats::Program& program) {
  if (program.dialect == formats::Dialect::kLite)
    return "it was converted for Paddle-Lite: quantise the Paddle model that it was made from";
  for (const formats::Block& block : program.blocks) {
    for (const formats::Operator& op : block.operators) {
      if (op.type.find("quantize") != std::string::npos) return "it is quantised already";
    }
  }
  if (!import::FindBuffers(program).empty()) return "it keeps state from one run to the next";
  if (FindSites(Network(program)).empty())
    return "it has no 2-D convolution or matrix product with float32 weights, outside control flow";
  return {};
}

Quantized QuantizeProgram(const SourceProgram& source, const std::vector<Sample>& samples,
                          const QuantizeOptions& options) {
  Check(options.max_error > 0, "the largest error is {}, which is not positive", options.max_error);
  if (const auto obstacle = ObstacleIn(source.program))
    Fail("the model cannot be quantised: {}", *obstacle);
  CheckSamples(source.program, samples);
  const auto spoilt = std::ranges::find_if(samples, HoldsNan);
  Check(spoilt == samples.end(), "sample {} holds NaN, which int8 cannot",
        spoilt - samples.begin());
  Check(!std::ranges::all_of(samples, IsBlank),
        "each input of every sample repeats one value, which tells nothing of real ones");
  const FlushDenormals flush;
  return Search(source, samples, options).Run();
}

}  // namespace skiff::quantize
