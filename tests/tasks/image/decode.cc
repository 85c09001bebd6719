// Writes each page of a file to standard output, as a PPM picture, for the tests in Python.
// Usage: decode FILE [MAX_PIXELS MAX_PAGES DPI MAX_SECONDS [PDFIUM]]
#include <cstdio>
#include <cstdlib>

#include "skiff/error.h"
#include "skiff/image.h"

int main(int argc, char** argv) {
  try {
    skiff::DocumentOptions options;
    if (argc > 5)
      options = {std::atoll(argv[2]), std::atoi(argv[3]), std::atof(argv[4]), std::atof(argv[5])};
    if (argc > 6) skiff::SetPdfiumPath(argv[6]);
    const auto document = skiff::Document::Open(argv[1], options);
    for (int index = 0; index < document.pages(); ++index) {
      const skiff::Image page = document.Page(index);
      std::printf("P6\n%d %d\n255\n", page.width(), page.height());
      std::fwrite(page.data(), 1, page.tensor().bytes(), stdout);
    }
    return 0;
  } catch (const skiff::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
