// Draws the pages of a PDF, with their annotations and filled forms.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <memory>

#include "errors.h"
#include "image/formats.h"
#include "image/pdfium.h"
#include "image/pdfium_turn.h"

namespace skiff::tasks {
namespace {

using Owned = std::unique_ptr<void, void (*)(void*)>;

// PDFium keeps all that it has read of a document, so the document is opened anew after this much.
constexpr uint64_t kBytesBetweenOpenings = 32 << 20;

// PDFium repairs a file without its end, and would draw what is lost as blank.
bool HasEnd(const Source& source) {
  const uint64_t length = std::min<uint64_t>(source.size(), 1 << 16);
  std::string tail = source.Part(source.size() - length, length);
  tail.erase(tail.find_last_not_of(std::string_view("\0 \r\n", 4)) + 1);
  const size_t end = tail.rfind("%%EOF");
  return end != std::string::npos && tail.find(" obj", end) == std::string::npos;
}

// All its functions, the destructor too, need PdfiumMutex.
class PdfFile {
 public:
  PdfFile(const Source& source, const DocumentOptions& options)
      : source_(source),
        options_(options),
        access_{static_cast<unsigned long>(source.size()), Read, this} {
    if (access_.size != source.size())
      throw LimitError("on this system, PDFium reads no file of 4 GB");
    Open();
    Check(pdfium_.has_valid_cross_references(document_.get()) || HasEnd(source),
          "the PDF file is cut short");
  }
  PdfFile(const PdfFile&) = delete;
  PdfFile& operator=(const PdfFile&) = delete;
  ~PdfFile() = default;

  int CountPages() const { return pdfium_.count_pages(document_.get()); }

  Image Draw(int index, const std::atomic<bool>& is_abandoned) {
    if (!document_ || bytes_read_ > kBytesBetweenOpenings) Open();
    const Owned page(pdfium_.load_page(document_.get(), index), pdfium_.close_page);
    Check(page != nullptr, "the page of the PDF file is damaged");
    const int64_t width = PixelsOf(pdfium_.page_width(page.get()));
    const int64_t height = PixelsOf(pdfium_.page_height(page.get()));
    try {
      CheckPixels(width, height, options_);
    } catch (const LimitError& error) {
      throw LimitError(fmt::format("at {} dpi, {}", options_.dpi, error.what()));
    }
    Image image(width, height);
    std::memset(image.data(), 255, image.tensor().bytes());
    const Owned bitmap(
        pdfium_.create_bitmap(width, height, Pdfium::kBgrBitmap, image.data(), 3 * width),
        pdfium_.destroy_bitmap);
    Check(bitmap != nullptr, "PDFium cannot draw {}x{} pixels", width, height);
    constexpr int kFlags = Pdfium::kDrawAnnotations | Pdfium::kRedFirst | Pdfium::kLimitImageCache;
    if (form_) pdfium_.after_load_page(page.get(), form_.get());
    Pdfium::Pause pause = {.is_due = IsAbandoned, .state = &is_abandoned};
    int status =
        pdfium_.start_drawing(bitmap.get(), page.get(), 0, 0, width, height, 0, kFlags, &pause);
    while (status == Pdfium::kPaused && !is_abandoned)
      status = pdfium_.continue_drawing(page.get(), &pause);
    pdfium_.end_drawing(page.get());
    if (form_) {
      if (status == Pdfium::kDrawn)
        pdfium_.draw_form(form_.get(), bitmap.get(), page.get(), 0, 0, width, height, 0, kFlags);
      pdfium_.before_close_page(page.get(), form_.get());
    }
    Check(status == Pdfium::kDrawn, "PDFium cannot draw the page");
    return image;
  }

 private:
  static int IsAbandoned(Pdfium::Pause* pause) {
    return static_cast<const std::atomic<bool>*>(pause->state)->load() ? 1 : 0;
  }

  static int Read(void* self, unsigned long offset, unsigned char* bytes, unsigned long count) {
    auto& file = *static_cast<PdfFile*>(self);
    file.bytes_read_ += count;
    return file.source_.Read(offset, bytes, count) == count;
  }

  void Open() {
    form_.reset();
    document_.reset();
    document_.reset(pdfium_.load_document(&access_, nullptr));
    if (!document_) {
      const unsigned long error = pdfium_.last_error();
      Check(error != Pdfium::kPasswordError && error != Pdfium::kSecurityError,
            "the PDF file is encrypted; save a copy that needs no password");
      Fail("the PDF file is {}", HasEnd(source_) ? "damaged" : "cut short");
    }
    form_.reset(pdfium_.open_form(document_.get(), &callbacks_));
    bytes_read_ = 0;
  }

  int64_t PixelsOf(float points) const {
    return std::llround(std::fmin(std::fmax(points * options_.dpi / 72, 1), 1e15));
  }

  const Pdfium& pdfium_ = LoadPdfium();
  Source source_;
  DocumentOptions options_;
  Pdfium::FileAccess access_;
  Pdfium::FormCallbacks callbacks_;
  uint64_t bytes_read_ = 0;
  Owned document_{nullptr, pdfium_.close_document};
  Owned form_{nullptr, pdfium_.close_form};
};

// What the callers share with work that may outlive them.
struct SharedPdf {
  SharedPdf() = default;
  SharedPdf(const SharedPdf&) = delete;
  SharedPdf& operator=(const SharedPdf&) = delete;
  ~SharedPdf() {
    if (file) CleanUpInPdfium([unused = file.release()] { delete unused; });
  }

  std::unique_ptr<PdfFile> file;
  int pages = 0;
};

}  // namespace

Pages OpenPdf(const Source& source, const DocumentOptions& options, const ShouldStop& should_stop) {
  const auto pdf = std::make_shared<SharedPdf>();
  const auto open = [pdf, source, options](const std::atomic<bool>&) {
    pdf->file = std::make_unique<PdfFile>(source, options);
    pdf->pages = pdf->file->CountPages();
  };
  TakePdfiumTurn(open, options.max_seconds, should_stop);
  CheckPages(pdf->pages, options);
  return {pdf->pages, [pdf, options](int index, const ShouldStop& should_stop) {
            const auto image = std::make_shared<Image>();
            const auto draw = [pdf, index, image](const std::atomic<bool>& is_abandoned) {
              *image = pdf->file->Draw(index, is_abandoned);
            };
            TakePdfiumTurn(draw, options.max_seconds, should_stop);
            return *image;
          }};
}

}  // namespace skiff::tasks
