// Binds images, documents and drawing. skiff/_pictures.py wraps them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <limits>
#include <string>
#include <tuple>
#include <utility>

#include "interpreter.h"
#include "skiff/pages.h"
#include "tasks/stop.h"
#include "tasks/tasks.h"

namespace skiff::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Decoding = std::tuple<int64_t, int, double, double>;

DocumentOptions ToOptions(const Decoding& decoding) {
  const auto [max_pixels, max_pages, dpi, max_seconds] = decoding;
  return {max_pixels, max_pages, dpi, max_seconds};
}

PixelFormat FormatOf(int64_t channels, bool bgr) {
  if (channels == 1) return PixelFormat::kGrey;
  if (channels == 3) return bgr ? PixelFormat::kBgr : PixelFormat::kRgb;
  return bgr ? PixelFormat::kBgra : PixelFormat::kRgba;
}

void CheckIsPicture(const InputArray& array) {
  if (array.dtype() != DType::kUInt8)
    throw Error("the picture is " + std::string(NameOf(array.dtype())) + ", and must be uint8");
  const std::vector<int64_t> shape = array.shape();
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  const int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  if (channels != 1 && channels != 3 && channels != 4) {
    throw Error("the picture has the shape [" + text +
                "], and must be [height, width] or [height, width, 1, 3 or 4]");
  }
  if (shape[0] == 0 || shape[1] == 0) throw Error("the picture is empty: [" + text + "]");
  if (std::max(shape[0], shape[1]) > std::numeric_limits<int>::max())
    throw LimitError("the picture is too large: [" + text + "]");
}

Image Convert(const InputArray& array, bool bgr) {
  const std::vector<int64_t> shape = array.shape();
  const int height = static_cast<int>(shape[0]);
  const int width = static_cast<int>(shape[1]);
  const int64_t channels = shape.size() == 2 ? 1 : shape[2];
  const int64_t step = channels == 1 ? 1 : array.stride(2);
  const auto* first = static_cast<const uint8_t*>(array.data());
  // A crop, and the usual `pixels[..., ::-1]`, need no gathering.
  if (array.gpu() < 0 && array.stride(1) == channels && array.stride(0) >= width * channels) {
    if (step == 1)
      return Image::FromPixels(first, width, height, array.stride(0), FormatOf(channels, bgr));
    if (step == -1 && channels == 3)
      return Image::FromPixels(first - 2, width, height, array.stride(0), FormatOf(3, !bgr));
  }
  const Tensor dense = array.ToTensor().ToHost();
  return Image::FromPixels(dense.raw(), width, height, width * channels, FormatOf(channels, bgr));
}

Picture FromArray(nb::handle object, bool bgr, bool copy) {
  InputArray array(object, "picture");
  CheckIsPicture(array);
  const std::vector<int64_t> shape = array.shape();
  if (!copy && !bgr && shape.size() == 3 && shape[2] == 3 && array.gpu() < 0 && array.is_dense())
    return {Image(array.ToTensor()), std::move(array)};
  return {ResultWithoutGil([&] { return Convert(array, bgr); })};
}

// Gives `work` a function by which the flag or Ctrl-C ends it.
template <typename Work>
auto Stoppable(const Stop* stop, const Work& work) {
  const auto is_set = [stop] { return stop != nullptr && stop->IsSet(); };
  try {
    return ResultWithoutGil([&] { return work([&] { return is_set() || IsInterrupted(); }); });
  } catch (const Error&) {
    if (is_set()) throw Stopped("the call was stopped");
    throw;
  }
}

Document Open(const Path& file, const Decoding& decoding, const Stop* stop) {
  return Stoppable(stop, [&](const ShouldStop& should_stop) {
    return Document::Open(file, ToOptions(decoding), should_stop);
  });
}

Document FromMemory(const nb::bytes& data, const Decoding& decoding, const Stop* stop) {
  const std::string_view bytes(data.c_str(), data.size());
  return Stoppable(stop, [&](const ShouldStop& should_stop) {
    return Document::FromMemory(std::string(bytes), ToOptions(decoding), should_stop);
  });
}

Picture Decode(const Document& document, int index, const Stop* stop) {
  return {Stoppable(
      stop, [&](const ShouldStop& should_stop) { return document.Page(index, should_stop); })};
}

template <typename Result>
Picture DrawOn(const Picture& picture, const Result& result) {
  return {ResultWithoutGil([&] { return Draw(picture.image, result); })};
}

}  // namespace

void BindPictures(nb::module_& module) {
  nb::class_<Picture>(module, "Image")
      .def_static("from_array", &FromArray)
      .def("to_array",
           [](const Picture& picture) {
             const Tensor& pixels = picture.image.tensor();
             return ToNumpy(picture.lender ? pixels.Clone() : pixels);
           })
      .def("to_png", [](const Picture& picture) {
        const std::string png = ResultWithoutGil([&] { return picture.image.ToPng(); });
        return nb::bytes(png.data(), png.size());
      });

  nb::class_<Document>(module, "Document")
      .def_static("open", &Open, "file"_a, "decoding"_a, "stop"_a.none())
      .def_static("from_memory", &FromMemory, "data"_a, "decoding"_a, "stop"_a.none())
      .def_prop_ro("pages", &Document::pages)
      .def("decode", &Decode, "index"_a, "stop"_a.none());

  module.def("draw_ocr", [](const Picture& picture, nb::handle result) {
    return DrawOn(picture, ToOcrResult(result));
  });
  module.def("draw_task", [](const Picture& picture, nb::handle result) {
    return DrawOn(picture, ToTaskResult(result));
  });
  module.def("list_documents", [](const Path& folder) {
    nb::list files;
    for (const ListedFile& file : ResultWithoutGil([&] { return ListDocuments(folder); }))
      files.append(nb::make_tuple(file.path, file.error));
    return files;
  });
  module.def("set_pdfium_path", &SetPdfiumPath);
}

}  // namespace skiff::python
