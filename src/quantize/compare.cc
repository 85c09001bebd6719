// Implements skiff::Compare, which holds a faster model or setting against fp32.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "api/out_of_memory.h"
#include "base/check.h"
#include "base/dtype.h"
#include "base/evenly_spaced.h"
#include "base/os/path.h"
#include "base/stopwatch.h"
#include "ir/builder.h"
#include "quantize/network.h"
#include "quantize/relative_error.h"
#include "quantize/reporter.h"
#include "quantize/runner.h"
#include "quantize/samples.h"
#include "quantize/source_program.h"
#include "reference/evaluate.h"
#include "skiff/session.h"

namespace skiff {
namespace {

using quantize::RelativeError;
using quantize::SourceProgram;

// Seeing every layer's result is slow, so that takes only a few of the samples.
constexpr size_t kLayerSamples = 4;
// Fewer samples than this are timed repeatedly, so that one stall does not decide the result.
constexpr size_t kTimedRuns = 16;

Tensor AsFloats(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return tensor;
  ir::Graph graph;
  ir::Builder b(graph);
  return reference::Evaluate(b.Cast(b.Constant(tensor), DType::kFloat32));
}

// Returns where each of the ports is among the others: under its name if both have the same names,
// since a tool that rewrites a model may reorder them, and otherwise at its own position.
std::vector<size_t> PlacesAmong(const std::vector<formats::Port>& others,
                                const std::vector<formats::Port>& ports) {
  std::vector<size_t> positions(ports.size()), named;
  std::iota(positions.begin(), positions.end(), 0);
  for (const formats::Port& port : ports)
    named.push_back(std::ranges::find(others, port.name, &formats::Port::name) - others.begin());
  return std::ranges::is_permutation(named, positions) ? named : positions;
}

class OutputTally {
 public:
  void Add(const Tensor& expected, const Tensor& actual) {
    is_comparable_ &= expected.shape() == actual.shape() && expected.dtype() == actual.dtype();
    if (!is_comparable_) return;
    is_float_ = IsFloat(expected.dtype());
    if (!is_float_) return AddIntegers(expected, actual);
    const Tensor x = AsFloats(expected);
    const Tensor y = AsFloats(actual);
    error_.Add(x, y);
    // A classifier may end in a convolution, whose scores are an image of one pixel.
    Ints shape = x.shape();
    if (shape.size() == 4 && shape[2] == 1 && shape[3] == 1) shape.resize(2);
    if (shape.size() < 2 || shape.size() > 3 || shape.back() < 2) return;
    for (int64_t start = 0; start < x.size(); start += shape.back(), ++count_) {
      const auto best = [&](const Tensor& scores) {
        const float* row = scores.data<float>() + start;
        return std::max_element(row, row + shape.back()) - row;
      };
      same_ += best(x) == best(y);
    }
  }

  // `is_scores` is false for what comes after NMS and the like, whose rows are not classes.
  ComparedOutput Result(const std::string& name, bool is_scores) const {
    ComparedOutput output = {name};
    if (!is_comparable_) return output;
    if (is_float_) output.error = error_.value();
    if (count_ > 0 && (is_scores || !is_float_))
      output.agreement = static_cast<double>(same_) / static_cast<double>(count_);
    return output;
  }

 private:
  void AddIntegers(const Tensor& expected, const Tensor& actual) {
    const size_t size = SizeOf(expected.dtype());
    for (size_t at = 0; at < expected.bytes(); at += size, ++count_) {
      same_ += std::memcmp(static_cast<const char*>(expected.raw()) + at,
                           static_cast<const char*>(actual.raw()) + at, size) == 0;
    }
  }

  RelativeError error_;
  bool is_comparable_ = true;
  bool is_float_ = false;
  int64_t same_ = 0;
  int64_t count_ = 0;
};

class Comparer {
 public:
  Comparer(const std::filesystem::path& model, const std::filesystem::path& other,
           const std::vector<Sample>& samples, const CompareOptions& options)
      : samples_(samples),
        options_(options),
        report_(options.on_progress, options.engine),
        first_(quantize::OpenProgram(model, options.weights)),
        second_(other.empty() ? first_ : quantize::OpenProgram(other, {})),
        second_weights_(other.empty() ? options.weights : ""),
        network_(first_.program) {
    quantize::CheckSamples(first_.program, samples);
    Check(first_.program.inputs.size() == second_.program.inputs.size(),
          "one model has {} inputs, and the other {}", first_.program.inputs.size(),
          second_.program.inputs.size());
    Check(first_.program.outputs.size() == second_.program.outputs.size(),
          "one model has {} outputs, and the other {}", first_.program.outputs.size(),
          second_.program.outputs.size());
    const std::vector<size_t> places = PlacesAmong(first_.program.inputs, second_.program.inputs);
    for (const Sample& sample : samples) {
      Sample& reordered = second_samples_.emplace_back();
      for (const size_t place : places) reordered.push_back(sample[place]);
    }
    quantize::CheckSamples(second_.program, second_samples_);
  }

  void CompareOutputs(Comparison& comparison) const {
    const SessionOptions options = {.should_stop = options_.engine.should_stop, .seed = 0};
    Session baseline(Load(first_, options_.weights, InFp32(options_.engine)), options);
    Check(baseline.model().options().precision == Precision::kFp32,
          "the first model has mixed precision: name the one in fp32 that it was made from");
    Session candidate(Load(second_, second_weights_, options_.engine), options);
    const auto timed = [&](Session& session, size_t i, double& least) {
      try {
        const Sample& sample = (&session == &baseline ? samples_ : second_samples_)[i];
        const Stopwatch stopwatch;
        const std::vector<Tensor>* outputs = &session.Run(sample);
        least = std::min(least, stopwatch.Seconds());
        return outputs;
      } catch (const Error& error) {
        Fail("sample {}: {}", i, error.what());
      }
    };
    double first_run = 0;
    for (Session* session : {&baseline, &candidate}) {
      timed(*session, 0, first_run);
      session->ResetBuffers();
    }
    const size_t repeats = std::max<size_t>(kTimedRuns / samples_.size(), 1);
    const std::vector<size_t> places = PlacesAmong(second_.program.outputs, first_.program.outputs);
    std::vector<OutputTally> tallies(places.size());
    for (size_t i = 0; i < samples_.size(); ++i) {
      report_("comparing outputs", i, samples_.size());
      double baseline_seconds = INFINITY;
      double seconds = INFINITY;
      for (size_t repeat = 0; repeat < repeats; ++repeat) {
        const std::vector<Tensor>& expected = *timed(baseline, i, baseline_seconds);
        const std::vector<Tensor>& actual = *timed(candidate, i, seconds);
        for (size_t k = 0; repeat == 0 && k < tallies.size(); ++k)
          tallies[k].Add(expected[k], actual[places[k]]);
      }
      comparison.baseline_seconds += baseline_seconds / static_cast<double>(samples_.size());
      comparison.seconds += seconds / static_cast<double>(samples_.size());
    }
    for (size_t k = 0; k < tallies.size(); ++k) {
      const formats::Port& port = first_.program.outputs[k];
      comparison.outputs.push_back(
          tallies[k].Result(port.name, std::ranges::count(network_.measured(), port.variable) > 0));
    }
  }

  void CompareLayers(Comparison& comparison) const {
    const quantize::Network other(second_.program);
    std::vector<const quantize::Layer*> layers;
    std::vector<int> ours, theirs;
    for (const quantize::Layer& layer : network_.layers()) {
      const auto twin = quantize::CounterpartOf(layer.result, first_.program, second_.program);
      if (!twin || !network_.IsMeasured(layer) || !other.WriterOf(*twin) ||
          second_.program.variables[*twin].shape != first_.program.variables[layer.result].shape) {
        continue;
      }
      layers.push_back(&layer);
      ours.push_back(layer.result);
      theirs.push_back(*twin);
    }
    if (layers.empty()) return;
    quantize::Runner baseline(first_.program, ours, InFp32(options_.engine));
    quantize::Runner candidate(second_.program, theirs, options_.engine);
    std::vector<RelativeError> errors(layers.size());
    const std::vector<Sample> chosen = EvenlySpaced(samples_, kLayerSamples);
    const std::vector<Sample> second_chosen = EvenlySpaced(second_samples_, kLayerSamples);
    for (size_t i = 0; i < chosen.size(); ++i) {
      report_("comparing layers", i, chosen.size());
      const std::vector<Tensor>& expected = baseline.Run(chosen[i]);
      const std::vector<Tensor>& actual = candidate.Run(second_chosen[i]);
      for (size_t k = 0; k < errors.size(); ++k) errors[k].Add(expected[k], actual[k]);
    }
    comparison.layers = Attribute(layers, errors);
  }

 private:
  static Model Load(const SourceProgram& source, const std::filesystem::path& weights,
                    const Options& options) {
    return Model::Load(os::ToPath(source.program.files.front()), weights, options);
  }

  // Any other operator is taken to pass on the largest error of its operands.
  std::vector<ComparedLayer> Attribute(const std::vector<const quantize::Layer*>& layers,
                                       const std::vector<RelativeError>& errors) const {
    std::vector<double> carried(first_.program.variables.size());
    std::vector<ComparedLayer> rows;
    for (size_t op = 0; rows.size() < layers.size(); ++op) {
      double error = 0;
      for (const int variable : network_.ReadsOf(op)) error = std::max(error, carried[variable]);
      if (const quantize::Layer& layer = *layers[rows.size()]; layer.op == op) {
        const double own = errors[rows.size()].value();
        rows.push_back({first_.program.variables[layer.weights].name, network_.op(op).type, own,
                        own > error ? own - error : 0});
        error = own;
      }
      for (const int variable : network_.WritesOf(op)) carried[variable] = error;
    }
    std::ranges::stable_sort(rows, std::greater(), &ComparedLayer::added);
    return rows;
  }

  const std::vector<Sample>& samples_;
  std::vector<Sample> second_samples_;  // These have their inputs in the second model's order.
  const CompareOptions& options_;
  quantize::Reporter report_;
  SourceProgram first_;
  SourceProgram second_;
  std::filesystem::path second_weights_;
  quantize::Network network_;
};

}  // namespace

Options InFp32(Options options) {
  options.precision = Precision::kFp32;
  for (Place& place : options.places) place.precision = Precision::kFp32;
  return options;
}

Comparison Compare(const std::filesystem::path& model, const std::filesystem::path& other,
                   const std::vector<Sample>& samples, const CompareOptions& options) {
  return ReportingOutOfMemory([&] {
    const Comparer comparer(model, other, samples, options);
    Comparison comparison;
    comparer.CompareOutputs(comparison);
    comparer.CompareLayers(comparison);
    return comparison;
  });
}

}  // namespace skiff
