// The `skiff ocr` command, which prints the text of each page.
#include <optional>

#include "page_printer.h"
#include "picture_folder.h"
#include "text.h"

namespace skiff::cli {
namespace {

std::string WordJson(const Word& word) {
  return fmt::format(R"({{"text": {}, "box": {}}})", JsonString(word.text), JsonPoints(word.box));
}

std::string AsJson(const OcrResult& result, const OcrArguments& arguments) {
  std::string json =
      R"("lines": )" + JsonList(result.lines, [&](const TextLine& line) {
        return fmt::format(
            R"({{"text": {}, "score": {}, "box": {}{}}})", JsonString(line.text),
            JsonNumber(line.score, 4), JsonPoints(line.box),
            arguments.options.words ? R"(, "words": )" + JsonList(line.words, WordJson) : "");
      });
  if (!arguments.models.page_orientation.empty()) {
    json += fmt::format(R"(, "rotation": {})", result.rotation);
  }
  return json;
}

std::string AsText(const OcrResult& result) {
  std::string text;
  for (const TextLine& line : result.lines) {
    text += Printable(line.text) + '\n';
    for (const Word& word : line.words) {
      text += fmt::format("  {}\t{}\n", Printable(word.text), JsonPoints(word.box));
    }
  }
  return text;
}

}  // namespace

bool ReadPages(const OcrArguments& arguments) {
  const std::vector<Input> inputs = InputsOf(arguments);
  const Ocr ocr(arguments.models, arguments.options);
  std::optional<PictureFolder> drawings;
  if (!arguments.draw_folder.empty()) drawings.emplace(arguments.draw_folder, ".ocr.png", inputs);
  PagePrinter printer(arguments);
  const auto deliver = [&](const Page& page, const OcrResult& result) {
    if (!page.error.empty()) return printer.ReportFailure(page);
    std::string printed = arguments.json ? AsJson(result, arguments) : AsText(result);
    if (drawings) {
      const std::string path = drawings->Write(page, Draw(page.image, result).ToPng());
      if (arguments.json) printed += R"(, "drawing": )" + JsonString(path);
    }
    printer.Print(page, printed);
  };
  const auto is_output = [&](const std::filesystem::path& file) {
    return drawings && drawings->HasWritten(file);
  };
  ocr.Read(inputs, deliver, {.documents = arguments.documents, .should_skip = is_output});
  return printer.all_succeeded();
}

}  // namespace skiff::cli
