// Loads PDFium when the first PDF is opened, and declares the part of its C interface that is used.
#pragma once

#include <mutex>

namespace skiff::tasks {

struct Pdfium {
  using Handle = void*;

  struct FileAccess {
    unsigned long size;
    int (*read)(void* self, unsigned long offset, unsigned char* bytes, unsigned long count);
    void* self;
  };

  // With every callback null, a form can run no script and reach nothing outside its file.
  struct FormCallbacks {
    int version = 1;
    void* callbacks[40] = {};
  };

  struct Pause {
    int version = 1;
    int (*is_due)(Pause*);
    const void* state;
  };

  static constexpr int kPaused = 1;
  static constexpr int kDrawn = 2;
  static constexpr int kBgrBitmap = 2;
  static constexpr int kDrawAnnotations = 0x01;
  static constexpr int kRedFirst = 0x10;
  static constexpr int kLimitImageCache = 0x200;
  static constexpr unsigned long kPasswordError = 4;
  static constexpr unsigned long kSecurityError = 5;

  Handle (*load_document)(FileAccess*, const char* password);
  void (*close_document)(Handle document);
  unsigned long (*last_error)();
  int (*has_valid_cross_references)(Handle document);
  int (*count_pages)(Handle document);
  Handle (*load_page)(Handle document, int index);
  void (*close_page)(Handle page);
  float (*page_width)(Handle page);
  float (*page_height)(Handle page);
  Handle (*create_bitmap)(int width, int height, int format, void* pixels, int row_bytes);
  void (*destroy_bitmap)(Handle bitmap);
  int (*start_drawing)(Handle bitmap, Handle page, int left, int top, int width, int height,
                       int turns, int flags, Pause*);
  int (*continue_drawing)(Handle page, Pause*);
  void (*end_drawing)(Handle page);
  Handle (*open_form)(Handle document, FormCallbacks*);
  void (*close_form)(Handle form);
  void (*after_load_page)(Handle page, Handle form);
  void (*before_close_page)(Handle page, Handle form);
  void (*draw_form)(Handle form, Handle bitmap, Handle page, int left, int top, int width,
                    int height, int turns, int flags);
};

// PDFium is not thread-safe, even for different documents. Every use must hold this.
std::mutex& PdfiumMutex();
// Throws if the library is missing.
const Pdfium& LoadPdfium();

}  // namespace skiff::tasks
