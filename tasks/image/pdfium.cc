#include "image/pdfium.h"

#include <filesystem>
#include <optional>

#include "base/os/library.h"
#include "base/os/path.h"
#include "base/os/threads.h"
#include "errors.h"
#include "skiff/image.h"

namespace skiff {
namespace tasks {
namespace {

std::filesystem::path& ChosenPath() {
  static std::filesystem::path path;
  return path;
}

// The file's owner, such as pypdfium2, may use it too, without this library's lock, and may shut it
// down. A copy has state of its own.
void* OpenCopy(const std::filesystem::path& file) {
  std::error_code ignored;
  Check(std::filesystem::is_regular_file(file, ignored), "cannot read PDFium at {}",
        os::ToText(file));
  try {
    return os::OpenCopyOfLibrary(file);
  } catch (const std::runtime_error& error) {
    Fail("cannot load PDFium from {} ({})", os::ToText(file), error.what());
  }
}

void* OpenLibrary() {
  if (!ChosenPath().empty()) return OpenCopy(ChosenPath());
  if (const auto named = os::PathInEnvironment("SKIFF_PDFIUM"); !named.empty())
    return OpenCopy(named);
  const std::filesystem::path name = os::LibraryFileName("pdfium");
  const std::filesystem::path beside = os::OwnFolder() / name;
  try {
    return os::OpenLibrary(std::filesystem::exists(beside) ? beside : name);
  } catch (const std::runtime_error& error) {
    Fail("reading a PDF needs PDFium: install pypdfium2 for Python, or put its {} at {} ({})",
         os::ToText(name), os::ToText(beside.lexically_normal()), error.what());
  }
}

Pdfium Load() {
  void* library = OpenLibrary();
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(os::FindSymbol(library, name));
    Check(function != nullptr, "this PDFium lacks {}", name);
  };
  Pdfium pdfium = {};
  find(pdfium.load_document, "FPDF_LoadCustomDocument");
  find(pdfium.close_document, "FPDF_CloseDocument");
  find(pdfium.last_error, "FPDF_GetLastError");
  find(pdfium.has_valid_cross_references, "FPDF_DocumentHasValidCrossReferenceTable");
  find(pdfium.count_pages, "FPDF_GetPageCount");
  find(pdfium.load_page, "FPDF_LoadPage");
  find(pdfium.close_page, "FPDF_ClosePage");
  find(pdfium.page_width, "FPDF_GetPageWidthF");
  find(pdfium.page_height, "FPDF_GetPageHeightF");
  find(pdfium.create_bitmap, "FPDFBitmap_CreateEx");
  find(pdfium.destroy_bitmap, "FPDFBitmap_Destroy");
  find(pdfium.start_drawing, "FPDF_RenderPageBitmap_Start");
  find(pdfium.continue_drawing, "FPDF_RenderPage_Continue");
  find(pdfium.end_drawing, "FPDF_RenderPage_Close");
  find(pdfium.open_form, "FPDFDOC_InitFormFillEnvironment");
  find(pdfium.close_form, "FPDFDOC_ExitFormFillEnvironment");
  find(pdfium.after_load_page, "FORM_OnAfterLoadPage");
  find(pdfium.before_close_page, "FORM_OnBeforeClosePage");
  find(pdfium.draw_form, "FPDF_FFLDraw");
  void (*initialize)() = nullptr;
  find(initialize, "FPDF_InitLibrary");
  initialize();
  // A child process must not inherit the lock from a thread that it lacks.
  const auto unlock = [] { PdfiumMutex().unlock(); };
  os::OnFork([] { PdfiumMutex().lock(); }, unlock, unlock);
  return pdfium;
}

}  // namespace

std::mutex& PdfiumMutex() {
  static std::mutex mutex;
  return mutex;
}

const Pdfium& LoadPdfium() {
  static std::optional<Pdfium> pdfium;
  if (!pdfium) pdfium = Load();
  return *pdfium;
}

}  // namespace tasks

void SetPdfiumPath(const std::filesystem::path& library) {
  const std::scoped_lock lock(tasks::PdfiumMutex());
  tasks::ChosenPath() = library;
}

}  // namespace skiff
