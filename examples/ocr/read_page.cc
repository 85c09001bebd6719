// Prints the text of pictures, PDFs and folders of them.
//
// Usage: read_page DETECTOR RECOGNISER INPUT...
#include <skiff/error.h>
#include <skiff/ocr.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 4) throw skiff::Error("usage: read_page DETECTOR RECOGNISER INPUT...");
  const skiff::Ocr ocr({argv[1], argv[2]});

  int status = 0;
  ocr.Read(std::vector<skiff::Input>(argv + 3, argv + argc),
           [&](const skiff::Page& page, const skiff::OcrResult& result) {
             std::cout << result.Text();
             if (page.error.empty()) return;
             std::cerr << page.file << ": " << page.error << '\n';
             status = 1;
           });
  return status;
} catch (const skiff::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
