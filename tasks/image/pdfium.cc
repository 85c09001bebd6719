#include "image/pdfium.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "errors.h"
#include "skiff/image.h"

namespace skiff {
namespace tasks {
namespace {

constexpr char kFileName[] = "libpdfium.so";
constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

std::filesystem::path& ChosenPath() {
  static std::filesystem::path path;
  return path;
}

// The file's owner, such as pypdfium2, may use it too, without this library's lock, and may shut it
// down. A copy in memory has state of its own.
void* OpenCopy(const std::filesystem::path& file) {
  std::ifstream original(file, std::ios::binary);
  Check(original.is_open(), "cannot read PDFium at {}", file.string());
  // It stays open, since the loader knows a library by its path.
  const int copy = memfd_create(kFileName, MFD_CLOEXEC);
  const std::string path = fmt::format("/proc/self/fd/{}", copy);
  std::ofstream(path, std::ios::binary) << original.rdbuf();
  void* library = dlopen(path.c_str(), kOpenFlags);
  if (library == nullptr) {
    close(copy);
    Fail("cannot load PDFium from {} ({})", file.string(), dlerror());
  }
  return library;
}

void* OpenLibrary() {
  if (!ChosenPath().empty()) return OpenCopy(ChosenPath());
  if (const char* named = secure_getenv("SKIFF_PDFIUM"); named != nullptr && *named != '\0')
    return OpenCopy(named);
  Dl_info self = {};
  dladdr(kFileName, &self);
  const auto beside = std::filesystem::path(self.dli_fname).replace_filename(kFileName);
  void* library = dlopen(std::filesystem::exists(beside) ? beside.c_str() : kFileName, kOpenFlags);
  if (library == nullptr) {
    Fail("reading a PDF needs PDFium: install pypdfium2 for Python, or put its {} at {} ({})",
         kFileName, beside.lexically_normal().string(), dlerror());
  }
  return library;
}

Pdfium Load() {
  void* library = OpenLibrary();
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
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
  pthread_atfork([] { PdfiumMutex().lock(); }, unlock, unlock);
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
