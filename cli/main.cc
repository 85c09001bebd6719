// The entry point of the `skiff` tool, which defines its subcommands and options.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <exception>
#include <map>

#include "arguments.h"
#include "base/os/terminal.h"
#include "console.h"
#include "page_commands.h"
#include "quantize.h"
#include "skiff/custom_op.h"

namespace skiff::cli {
namespace {

template <typename T>
void AddChoice(CLI::App& command, const std::string& name, T& value,
               const std::vector<std::pair<std::string, T>>& choices, const std::string& help) {
  const auto choose = [&value, by_name = std::map(choices.begin(), choices.end())](
                          const std::string& choice) { value = by_name.at(choice); };
  command.add_option_function<std::string>(name, choose, help)
      ->check(CLI::IsMember(choices))
      ->default_str(choices.front().first);
}

// Adds an option that takes one value each time it is given, so that it cannot swallow the model's
// path.
template <typename T>
CLI::Option* AddRepeated(CLI::App& command, const std::string& name, std::vector<T>& values,
                         const std::string& type, const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

void AddModelFiles(CLI::App& command, Arguments& arguments) {
  command.add_option("MODEL", arguments.model, "A model's folder or program file")->required();
  command.add_option("--weights", arguments.weights, "The weight file, if it has an unusual name")
      ->type_name("FILE");
}

void AddDevices(CLI::App& command, Options& options) {
  static const std::map<std::string, Device> kDevices = {{"cpu", Device::kCpu},
                                                         {"cuda", Device::kCuda},
                                                         {"opencl", Device::kOpenCl},
                                                         {"npu", Device::kNpu},
                                                         {"reference", Device::kReference}};
  const auto choose = [&options](const std::vector<std::string>& names) {
    options.device = kDevices.at(names.front());
    if (names.size() == 1) return;
    for (const std::string& name : names) options.places.push_back({kDevices.at(name)});
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--device", choose, "Where to run, or a list in order of preference")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->check(CLI::IsMember(kDevices))
      ->default_str("cpu");
  const auto load_ops = [&options](const std::vector<std::string>& libraries) {
    for (const std::string& library : libraries)
      std::ranges::copy(LoadCustomOps(library), std::back_inserter(options.custom_ops));
  };
  command
      .add_option_function<std::vector<std::string>>("--custom-ops", load_ops,
                                                     "A shared library of operators")
      ->allow_extra_args(false)
      ->type_name("FILE");
  command.add_option("--gpu", options.gpu, "Which CUDA or OpenCL device")->type_name("N");
  command.add_option("--cache-folder", options.cache_folder, "For compiled OpenCL programs")
      ->type_name("DIR");
  AddChoice(command, "--cores", options.cores,
            {{"any", Cores::kAny},
             {"big", Cores::kBig},
             {"little", Cores::kLittle},
             {"fastest", Cores::kFastest}},
            "Which kind of core to bind to");
}

void AddEngineOptions(CLI::App& command, Options& options) {
  AddDevices(command, options);
  AddChoice(command, "--precision", options.precision,
            {{"fp32", Precision::kFp32}, {"half", Precision::kHalf}, {"bf16", Precision::kBf16}},
            "half has at least fp16's accuracy, and bf16 at least bf16's");
  command.add_option("--threads", options.threads, "By default, and at most, all available cores");
  command.add_flag_callback(
      "--no-optimize", [&options] { options.optimize = false; }, "Skip the graph rewrites");
  command.final_callback([&options] {
    for (Place& place : options.places) place.precision = options.precision;
  });
}

void AddModelOptions(CLI::App& command, Arguments& arguments) {
  AddModelFiles(command, arguments);
  AddEngineOptions(command, arguments.options);
}

void AddImageOptions(CLI::App& command, Arguments& arguments) {
  ImageInputOptions& image = arguments.image;
  command
      .add_option("--size", arguments.image_size,
                  "Resize images; by default, as the model's files say")
      ->type_name("HEIGHTxWIDTH");
  AddRepeated(command, "--mean", image.mean, "M[,M,M]", "Subtract from pixels, which are 0 to 1")
      ->delimiter(',');
  AddRepeated(command, "--deviation,--std", image.deviation, "D[,D,D]", "Then divide by this")
      ->delimiter(',');
  command.add_flag("--bgr", image.bgr, "Put blue first, as PaddleOCR's models expect");
}

void AddInputOptions(CLI::App& command, Arguments& arguments) {
  AddRepeated(command, "--inputs", arguments.input_folders, "DIR",
              "A folder with <input name>.npy for each input");
  AddRepeated(command, "--input", arguments.input_files, "[NAME=]FILE",
              "One input, from a .npy file or a picture, or as numbers: scale_factor=1,1");
  AddRepeated(command, "--shape", arguments.shapes, "[NAME=]1x3x224x224",
              "One input, of random values");
  AddImageOptions(command, arguments);
}

void AddSessionOptions(CLI::App& command, SessionOptions& options) {
  command.add_option("--memory-limit", options.memory_limit, "For a load or a run, as in 500MB")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
  command.add_option("--time-limit", options.time_limit, "Stop a run that takes longer")
      ->type_name("SECONDS");
  command.add_option("--seed", options.seed, "Make random operators repeatable");
}

// Adds an option that stays unset unless it is given.
template <typename T>
CLI::Option* AddOptional(CLI::App& command, const std::string& name, std::optional<T>& value,
                         const std::string& help) {
  return command.add_option_function<T>(name, [&value](const T& given) { value = given; }, help);
}

void AddPageOptions(CLI::App& command, PageArguments& arguments) {
  DocumentOptions& documents = arguments.documents;
  command.add_option("INPUT", arguments.inputs, "Pictures, PDFs, folders, or - for standard input")
      ->required();
  command.add_flag("--json", arguments.json, "Print a line of JSON for each page");
  command.add_option("--draw", arguments.draw_folder, "Write a picture of each result here")
      ->type_name("DIR");
  command.add_option("--dpi", documents.dpi, "The resolution at which a PDF is drawn")
      ->capture_default_str();
  command.add_option("--max-pixels", documents.max_pixels, "Refuse a page with more")
      ->capture_default_str();
  command.add_option("--max-pages", documents.max_pages, "Refuse a file with more")
      ->capture_default_str();
  command.add_option("--max-seconds", documents.max_seconds, "Refuse a slower page of a PDF")
      ->capture_default_str();
}

CLI::App& AddOcr(CLI::App& app, OcrArguments& arguments) {
  CLI::App& ocr = *app.add_subcommand("ocr", "Read the text in pictures and PDFs");
  OcrModels& models = arguments.models;
  OcrOptions& options = arguments.options;
  ocr.add_option("--det", models.detector, "The text detector")->type_name("DIR")->required();
  ocr.add_option("--rec", models.recognizer, "The text recogniser")->type_name("DIR")->required();
  ocr.add_option("--cls", models.line_orientation, "A model that finds upside-down lines")
      ->type_name("DIR");
  ocr.add_option("--page-cls", models.page_orientation, "A model that finds turned pages")
      ->type_name("DIR");
  ocr.add_option("--keys", models.keys, "The recogniser's characters, if its folder lacks them")
      ->type_name("FILE");
  ocr.add_flag("--words", options.words, "Give each word's box too");
  AddPageOptions(ocr, arguments);
  AddOptional(ocr, "--max-side", options.max_side, "Shrink a page to this for detection");
  AddOptional(ocr, "--pixel-threshold", options.pixel_threshold, "The least score of a text pixel");
  AddOptional(ocr, "--box-threshold", options.box_threshold, "The least mean score within a box");
  AddOptional(ocr, "--unclip-ratio", options.unclip_ratio, "How far a box reaches beyond its core");
  ocr.add_option("--min-score", options.min_score, "Drop lines that are read with a lower score");
  AddEngineOptions(ocr, options.engine);
  return ocr;
}

CLI::App& AddPredict(CLI::App& app, PredictArguments& arguments) {
  CLI::App& predict =
      *app.add_subcommand("predict", "Classify pictures, find objects in them, or segment them");
  TaskOptions& options = arguments.options;
  predict.add_option("MODEL", arguments.model, "A model's folder or program file")->required();
  AddPageOptions(predict, arguments);
  predict.add_option("--masks", arguments.mask_folder, "Write a segmenter's masks here, as PNG")
      ->type_name("DIR");
  AddOptional(predict, "--top-k", options.top_k, "Keep at most this many labels or boxes");
  AddOptional(predict, "--threshold", options.threshold, "Keep those with a higher score");
  AddEngineOptions(predict, options.engine);
  return predict;
}

void AddSampleOptions(CLI::App& command, SampleArguments& arguments) {
  PictureOptions& pictures = arguments.pictures;
  command.add_option("--samples", arguments.samples, "Pictures, or requests as for bench --stream")
      ->check(CLI::ExistingDirectory)
      ->required();
  command.add_option("--max-samples", pictures.max_samples, "Take this many, evenly spaced")
      ->check(CLI::Range(1, 1000000));
  command.add_option("--det", pictures.detector, "MODEL is a recogniser for this detector's lines")
      ->type_name("DIR");
  command.add_option("--rec", pictures.recognizer, "MODEL is a detector for this recogniser")
      ->type_name("DIR");
  command
      .add_option("--keys", pictures.keys, "The recogniser's characters, if its folder lacks them")
      ->type_name("FILE");
  AddImageOptions(command, arguments);
  command.add_flag("--json", arguments.json, "Print one JSON object");
}

CLI::App& AddQuantize(CLI::App& app, SampleArguments& arguments) {
  CLI::App& quantize =
      *app.add_subcommand("quantize", "Write an int8 model, calibrated on samples");
  AddModelFiles(quantize, arguments);
  quantize.add_option("TARGET", arguments.second, "The folder to write to")->required();
  AddSampleOptions(quantize, arguments);
  quantize
      .add_option("--max-error", arguments.max_error,
                  "Keep layers in floats until no output changes by more than this share")
      ->capture_default_str();
  AddDevices(quantize, arguments.options);
  quantize.add_option("--threads", arguments.options.threads, "By default, all available cores");
  return quantize;
}

CLI::App& AddCompare(CLI::App& app, SampleArguments& arguments) {
  CLI::App& compare =
      *app.add_subcommand("compare", "Hold another model or precision against fp32, on samples");
  AddModelFiles(compare, arguments);
  compare.add_option("OTHER", arguments.second, "The faster model; by default, MODEL");
  AddSampleOptions(compare, arguments);
  AddEngineOptions(compare, arguments.options);
  return compare;
}

bool Main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs PaddlePaddle inference models.", "skiff");
  app.set_version_flag("--version", "skiff " + std::string(Version()));
  app.require_subcommand(1);
  app.allow_windows_style_options(false);  // A path may start with a slash there too.

  OcrArguments ocr_arguments;
  const CLI::App& ocr = AddOcr(app, ocr_arguments);
  PredictArguments predict_arguments;
  const CLI::App& predict = AddPredict(app, predict_arguments);

  CLI::App& run = *app.add_subcommand("run", "Run a model, and show or save its outputs");
  AddModelOptions(run, arguments);
  AddInputOptions(run, arguments);
  AddSessionOptions(run, arguments.session);
  AddRepeated(run, "--outputs", arguments.output_folders, "DIR",
              "Write <output position>.npy here; one for each --inputs");
  run.add_option("--top-k", arguments.top_k, "How many of the best scores to show")
      ->check(CLI::Range(0, 1000000))
      ->capture_default_str();

  CLI::App& bench = *app.add_subcommand("bench", "Time a model");
  AddModelOptions(bench, arguments);
  AddInputOptions(bench, arguments);
  AddSessionOptions(bench, arguments.session);
  bench.add_option("--stream", arguments.stream, "Time one pass through the requests in a folder")
      ->check(CLI::ExistingDirectory);
  bench.add_option("--seconds", arguments.seconds, "Repeat for this long, and at least 5 times")
      ->check(CLI::Range(0.0, 86400.0))
      ->capture_default_str();
  bench.add_flag("--profile", arguments.profile, "Show each step's time, GFLOP/s and GB/s");
  bench.add_flag("--json", arguments.json, "Print one JSON object");

  CLI::App& inspect = *app.add_subcommand("inspect", "Show inputs, outputs, operators and plan");
  AddModelOptions(inspect, arguments);
  AddSessionOptions(inspect, arguments.session);

  CLI::App& convert =
      *app.add_subcommand("convert", "Write a model in another of Paddle's formats");
  std::string target;
  ModelFormat format = ModelFormat::kCombined;
  AddModelFiles(convert, arguments);
  convert.add_option("TARGET", target, "A folder, or the .nb file")->required();
  AddChoice(convert, "--format", format,
            {{"combined", ModelFormat::kCombined},
             {"separate", ModelFormat::kSeparate},
             {"nb", ModelFormat::kLite}},
            "model and params; __model__ and a file for each weight; or Paddle-Lite's");

  SampleArguments sample_arguments;
  const CLI::App& quantize = AddQuantize(app, sample_arguments);
  const CLI::App& compare = AddCompare(app, sample_arguments);

  // The Python package's own `skiff` takes this subcommand, and passes the others on to this one.
  CLI::App& serve =
      *app.add_subcommand("serve", "Serve models and OCR over HTTP (needs the Python package)");
  serve.prefix_command()->set_help_flag();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0;
  }
  arguments.options.memory_limit = arguments.session.memory_limit;
  arguments.options.time_limit = arguments.session.time_limit;
  if (serve)
    Refuse("serve needs the Python package and its extra 'serve': run `python -m skiff serve`");
  bool succeeded = true;
  if (ocr) succeeded = ReadPages(ocr_arguments);
  if (predict) succeeded = Predict(predict_arguments);
  if (run) succeeded = Run(arguments);
  if (bench) Bench(arguments);
  if (inspect) Inspect(arguments);
  if (convert) ConvertModel(arguments.model, arguments.weights, target, format);
  if (quantize) RunQuantize(sample_arguments);
  if (compare) RunCompare(sample_arguments);
  if (std::fflush(stdout) != 0) Refuse("cannot write to standard output");
  return succeeded;
}

}  // namespace
}  // namespace skiff::cli

int main(int argc, char** argv) {
  skiff::os::PrepareStandardStreams();
  try {
    return skiff::cli::Main(argc, argv) ? 0 : 1;
  } catch (const std::exception& error) {
    skiff::cli::Report(error);
    return 1;
  }
}
