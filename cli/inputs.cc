#include "inputs.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <utility>

#include "console.h"
#include "npy.h"
#include "numbers.h"
#include "picture_inputs.h"

namespace skiff::cli {
namespace {

namespace fs = std::filesystem;

std::string ReadFile(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) Refuse("this is a folder: give it with --inputs");
  std::ifstream file(path, std::ios::binary);
  if (!file) Refuse("{}", std::strerror(errno));
  // A file of known size is read at once. A pipe has none, and all of it comes with the rest.
  std::string contents(fs::is_regular_file(path, ignored) ? fs::file_size(path) : 0, '\0');
  contents.resize(file.rdbuf()->sgetn(contents.data(), std::ssize(contents)));
  contents.append(std::istreambuf_iterator<char>(file), {});
  if (contents.empty()) Refuse("the file is empty");
  return contents;
}

void CheckMayBePicture(std::string_view bytes, const TensorInfo& input) {
  if (bytes.starts_with("PK"))
    Refuse("this is not a .npy file, but an archive: save each array with numpy.save");
  if (input.shape.size() != 4) {
    Refuse("this is not a .npy file, and an image needs an input of rank 4, not {}",
           ShapeText(input.shape));
  }
}

template <typename Read>
Tensor NamingTheFile(const TensorInfo& input, const fs::path& path, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    Refuse("cannot read the input '{}' from {}: {}", input.name, path.string(), error.what());
  }
}

// Reads the model's input number `i`. A picture also puts what follows from it into `implied`.
Tensor ReadTensor(const fs::path& path, const Model& model, size_t i,
                  const ImageInputOptions& options, std::vector<Tensor>& implied) {
  const TensorInfo& input = model.inputs()[i];
  return NamingTheFile(input, path, [&] {
    std::string bytes = ReadFile(path);
    if (IsNpy(bytes)) return ParseNpy(bytes);
    CheckMayBePicture(bytes, input);
    implied = PictureInputs(model, i, std::move(bytes), options);
    return implied[i];
  });
}

std::vector<int64_t> ReadOffsets(const fs::path& path, const TensorInfo& input) {
  const Tensor offsets = NamingTheFile(input, path, [&] {
    const std::string bytes = ReadFile(path);
    if (!IsNpy(bytes)) Refuse("this is not a .npy file");
    return ParseNpy(bytes);
  });
  if (offsets.dtype() != DType::kInt64 || offsets.shape().size() != 1) {
    Refuse("{} is {} {}, but sequence offsets are a vector of int64", path.string(),
           NameOf(offsets.dtype()), ShapeText(offsets.shape()));
  }
  return {offsets.data<int64_t>(), offsets.data<int64_t>() + offsets.size()};
}

Tensor ReadFromFolder(const fs::path& folder, const Model& model, size_t i,
                      const ImageInputOptions& options, std::vector<Tensor>& implied) {
  const TensorInfo& input = model.inputs()[i];
  // Names come from the model, which must not reach outside the folder.
  const fs::path name = fs::path(input.name).relative_path().lexically_normal();
  if (name.empty() || *name.begin() == "..") {
    Refuse("the input '{}' has no file name: give it with --input", input.name);
  }
  const fs::path file = (folder / name).concat(".npy");
  if (implied[i].defined() && !fs::exists(file)) return implied[i];
  Tensor tensor = ReadTensor(file, model, i, options, implied);
  if (const fs::path path = (folder / name).concat(".lod.npy"); fs::exists(path)) {
    tensor.set_lod({ReadOffsets(path, input)});
  }
  return tensor;
}

// The values are the same on every run. Integers are 0 or 1, which are valid ids in any embedding
// table.
Tensor RandomTensor(DType dtype, const std::vector<int64_t>& shape) {
  Tensor tensor(dtype, shape);
  std::mt19937 random;
  const auto fill = [&]<typename T>(auto distribution) {
    std::generate_n(static_cast<T*>(tensor.raw()), tensor.size(),
                    [&] { return static_cast<T>(distribution(random)); });
  };
  const std::uniform_real_distribution<float> real(-1, 1);
  const std::uniform_int_distribution<int> bit(0, 1);
  switch (dtype) {
    case DType::kFloat32:
      fill.operator()<float>(real);
      break;
    case DType::kFloat64:
      fill.operator()<double>(real);
      break;
    case DType::kFloat16:  // These bit patterns are the values from 1/16 to 1.
      fill.operator()<uint16_t>(std::uniform_int_distribution<int>(0x2c00, 0x3c00));
      break;
    case DType::kBFloat16:
      fill.operator()<uint16_t>(std::uniform_int_distribution<int>(0x3d80, 0x3f80));
      break;
    case DType::kInt64:
      fill.operator()<int64_t>(bit);
      break;
    case DType::kInt32:
      fill.operator()<int32_t>(bit);
      break;
    case DType::kInt16:
      fill.operator()<int16_t>(bit);
      break;
    case DType::kInt8:
    case DType::kUInt8:
    case DType::kBool:
      fill.operator()<uint8_t>(bit);
      break;
  }
  return tensor;
}

// Splits "NAME=VALUE" into the input's position and the value. A model's only input needs no name,
// and nor does a file for its only image.
std::pair<size_t, std::string> SplitAssignment(const Model& model, const std::string& text) {
  const std::vector<TensorInfo>& inputs = model.inputs();
  std::vector<std::string_view> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (text.starts_with(inputs[i].name + "=")) return {i, text.substr(inputs[i].name.size() + 1)};
    names.push_back(inputs[i].name);
  }
  if (inputs.size() == 1 && (text.find('=') == std::string::npos || fs::exists(text))) {
    return {0, text};
  }
  const auto is_image = [](const TensorInfo& input) { return input.shape.size() == 4; };
  if (std::error_code ignored;
      std::ranges::count_if(inputs, is_image) == 1 && fs::exists(text, ignored))
    return {std::ranges::find_if(inputs, is_image) - inputs.begin(), text};
  Refuse("'{}' does not start with an input's name and '='; the model's inputs are: {}", text,
         fmt::join(names, ", "));
}

}  // namespace

std::vector<int64_t> ParseShape(std::string_view text) {
  std::vector<int64_t> shape;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    if (at != text.data() && (*at == 'x' || *at == ',')) ++at;
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    if (error != std::errc() || *at == '-') Refuse("'{}' is not a shape like 1x3x224x224", text);
    at = next;
  }
  return shape;
}

ImageInputOptions ImageOptionsOf(const Arguments& arguments) {
  ImageInputOptions options = arguments.image;
  if (arguments.image_size.empty()) return options;
  const std::vector<int64_t> size = ParseShape(arguments.image_size);
  if (size.size() != 2 || std::ranges::min(size) == 0 ||
      !std::in_range<int>(std::ranges::max(size)))
    Refuse("--size is HEIGHTxWIDTH, not '{}'", arguments.image_size);
  options.height = static_cast<int>(size[0]);
  options.width = static_cast<int>(size[1]);
  return options;
}

std::vector<fs::path> RequestsOf(const fs::path& stream) {
  std::vector<fs::path> requests;
  for (const fs::directory_entry& entry : fs::directory_iterator(stream)) {
    const fs::path& folder = entry.path();
    if (!fs::is_directory(folder) || folder.filename().string().starts_with('.')) continue;
    requests.push_back(fs::is_directory(folder / "in") ? folder / "in" : folder);
  }
  if (requests.empty()) Refuse("{} holds no folders of inputs", stream.string());
  std::ranges::sort(requests);
  return requests;
}

std::vector<Tensor> GatherInputs(const Model& model, const Arguments& arguments,
                                 const fs::path& folder) {
  const std::vector<TensorInfo>& declared = model.inputs();
  std::vector<Tensor> inputs(declared.size());
  const auto set = [&](size_t i, Tensor tensor) {
    if (inputs[i].defined()) Refuse("the input '{}' is given twice", declared[i].name);
    inputs[i] = std::move(tensor);
  };
  const ImageInputOptions options = ImageOptionsOf(arguments);
  std::vector<Tensor> implied(declared.size());
  for (const std::string& assignment : arguments.input_files) {
    const auto [i, value] = SplitAssignment(model, assignment);
    std::error_code ignored;
    const bool is_text = LooksLikeNumbers(value) && !fs::exists(value, ignored);
    set(i,
        is_text ? ParseNumbers(value, declared[i]) : ReadTensor(value, model, i, options, implied));
  }
  for (const std::string& assignment : arguments.shapes) {
    const auto [i, shape] = SplitAssignment(model, assignment);
    set(i, RandomTensor(declared[i].dtype, ParseShape(shape)));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) continue;
    if (folder.empty() && !implied[i].defined()) {
      Refuse("the input '{}', {} {}, is missing: give it with --input, --inputs or --shape",
             declared[i].name, NameOf(declared[i].dtype), ShapeText(declared[i].shape));
    }
    inputs[i] = folder.empty() ? implied[i] : ReadFromFolder(folder, model, i, options, implied);
  }
  return inputs;
}

std::vector<Tensor> DeclaredInputs(const Model& model) {
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : model.inputs()) {
    std::vector<int64_t> shape = input.shape;
    if (!shape.empty() && shape[0] < 0) shape[0] = 1;
    if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
      Refuse("the input '{}' is {}: give it with --input, --inputs or --shape", input.name,
             ShapeText(input.shape));
    }
    inputs.push_back(RandomTensor(input.dtype, shape));
  }
  return inputs;
}

}  // namespace skiff::cli
