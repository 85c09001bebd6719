/* The task library for C99, and for languages that call C. Link Skiff::tasks. The C++ headers
 * image.h, ocr.h and task.h say more about what each option and field means.
 *
 *   SkiffOcrOptions options = {.size = sizeof options, .detector = "det", .recognizer = "rec"};
 *   SkiffPipeline* ocr;
 *   if (SkiffOcrCreate(&options, &ocr) != kSkiffOk) puts(SkiffLastError());
 *
 * Handles. A function that makes one writes it through its last argument, or NULL if it fails. The
 * caller frees it with the matching Destroy, which also takes NULL. Handles never change and do not
 * depend on each other, so threads may share them, and they may be freed in any order.
 *
 * Options. Set `size` to the struct's size, and leave the rest zero for the defaults. NULL in place
 * of a struct means the same. Later versions only add fields at the end, of these structs and of
 * those that the library returns, so that a compiled program keeps working. Nothing that an option
 * points to is needed after the call. */
#pragma once

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "skiff/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum SkiffStatus {
  kSkiffOk = 0,
  kSkiffError = 1,     /* A bad model, input or argument, or too little memory. */
  kSkiffOverLimit = 2, /* A file passes a limit of SkiffDocumentOptions. */
  kSkiffStopped = 3    /* One of the caller's functions has ended the call. */
} SkiffStatus;

/* Names the cause of this thread's last failure, and is valid until its next one. */
SKIFF_API const char* SkiffLastError(void);

/* ---- Pictures ---- */

typedef struct SkiffImage SkiffImage;

enum { kSkiffRgb = 0, kSkiffBgr = 1, kSkiffRgba = 2, kSkiffBgra = 3, kSkiffGrey = 4 };

/* Copies pixels whose rows are `row_bytes` apart. `format` is one of the above. */
SKIFF_API SkiffStatus SkiffImageCreate(const void* pixels, int width, int height, int64_t row_bytes,
                                       int format, SkiffImage** image);
SKIFF_API void SkiffImageDestroy(SkiffImage* image);
SKIFF_API int SkiffImageWidth(const SkiffImage* image);
SKIFF_API int SkiffImageHeight(const SkiffImage* image);
/* Red, green and blue, with no gap between rows. They live as long as the handle. */
SKIFF_API const uint8_t* SkiffImagePixels(const SkiffImage* image);
/* Makes the bytes of a PNG file, which the caller frees with free(). */
SKIFF_API SkiffStatus SkiffImageToPng(const SkiffImage* image, size_t* size, void** bytes);

/* A PNG, JPEG, BMP, WebP, TIFF or PDF file. */
typedef struct SkiffDocument SkiffDocument;

typedef struct SkiffDocumentOptions {
  size_t size;
  int64_t max_pixels;
  int64_t max_pages;
  double dpi;
  double max_seconds;
} SkiffDocumentOptions;

SKIFF_API SkiffStatus SkiffDocumentOpen(const char* path, const SkiffDocumentOptions* options,
                                        SkiffDocument** document);
/* Copies the bytes. */
SKIFF_API SkiffStatus SkiffDocumentFromMemory(const void* bytes, size_t size,
                                              const SkiffDocumentOptions* options,
                                              SkiffDocument** document);
SKIFF_API void SkiffDocumentDestroy(SkiffDocument* document);
SKIFF_API int SkiffDocumentPages(const SkiffDocument* document);
/* The first page has the index 0. */
SKIFF_API SkiffStatus SkiffDocumentDecode(const SkiffDocument* document, int index,
                                          SkiffImage** image);

/* ---- Results ---- */

/* What the functions below return lives as long as the result. Past the last index they return
 * NULL, and the parts of another kind of result are empty. */
typedef struct SkiffResult SkiffResult;

typedef struct SkiffPoint {
  float x;
  float y;
} SkiffPoint;

typedef struct SkiffWord {
  const char* text;
  SkiffPoint box[4];
} SkiffWord;

typedef struct SkiffLine {
  const char* text; /* In UTF-8. */
  float score;
  SkiffPoint box[4]; /* Clockwise from the text's own top left corner. */
  int word_count;
} SkiffLine;

typedef struct SkiffLabel {
  int id;
  float score;
  const char* name;
} SkiffLabel;

typedef struct SkiffBox {
  const SkiffLabel* label;
  float left;
  float top;
  float right;
  float bottom;
  const SkiffPoint* corners; /* Four from a detector of rotated boxes, and otherwise NULL. */
  const uint8_t* mask;       /* An instance mask from ((int)left, (int)top) on, or NULL. */
  int mask_width;
  int mask_height;
} SkiffBox;

SKIFF_API void SkiffResultDestroy(SkiffResult* result);
/* The text of each line, and a newline after it. */
SKIFF_API const char* SkiffResultText(const SkiffResult* result);
SKIFF_API int SkiffResultRotation(const SkiffResult* result);
SKIFF_API int SkiffResultLineCount(const SkiffResult* result);
SKIFF_API const SkiffLine* SkiffResultLine(const SkiffResult* result, int index);
SKIFF_API const SkiffWord* SkiffResultWord(const SkiffResult* result, int line, int index);
SKIFF_API int SkiffResultLabelCount(const SkiffResult* result);
SKIFF_API const SkiffLabel* SkiffResultLabel(const SkiffResult* result, int index);
SKIFF_API int SkiffResultBoxCount(const SkiffResult* result);
SKIFF_API const SkiffBox* SkiffResultBox(const SkiffResult* result, int index);
/* A segmenter's class for each pixel of the picture, row after row. */
SKIFF_API const int32_t* SkiffResultMask(const SkiffResult* result);

SKIFF_API SkiffStatus SkiffDraw(const SkiffImage* picture, const SkiffResult* result,
                                SkiffImage** drawn);

/* ---- Pipelines ---- */

/* OCR's models, or one classifier, detector or segmenter. */
typedef struct SkiffPipeline SkiffPipeline;

enum { kSkiffCpu = 0, kSkiffCuda = 1, kSkiffOpenCl = 2, kSkiffNpu = 3, kSkiffReference = 4 };
enum { kSkiffFp32 = 0, kSkiffHalf = 1, kSkiffBf16 = 2 };
enum { kSkiffAnyCores = 0, kSkiffBigCores = 1, kSkiffLittleCores = 2, kSkiffFastestCores = 3 };
enum { kSkiffOcr = 0, kSkiffClassifier = 1, kSkiffDetector = 2, kSkiffSegmenter = 3 };

typedef struct SkiffEngineOptions {
  size_t size;
  int device;
  int precision;
  int threads; /* For the whole pipeline, however many callers it has. */
  int gpu;
  int cores;
  int no_optimize;
  const char* cache_folder;
} SkiffEngineOptions;

/* Where zero is a value of its own, an option is a pointer, such as &(float){0.5f}. */
typedef struct SkiffOcrOptions {
  size_t size;
  const char* detector; /* Only these two are required. */
  const char* recognizer;
  const char* line_orientation;
  const char* page_orientation;
  const char* keys;
  const SkiffEngineOptions* engine;
  int max_side;
  int words;
  const float* pixel_threshold;
  const float* box_threshold;
  const float* unclip_ratio;
  const float* min_score;
} SkiffOcrOptions;

typedef struct SkiffTaskOptions {
  size_t size;
  const char* model; /* Only this is required. */
  const SkiffEngineOptions* engine;
  const int* top_k;
  const float* threshold;
} SkiffTaskOptions;

SKIFF_API SkiffStatus SkiffOcrCreate(const SkiffOcrOptions* options, SkiffPipeline** pipeline);
SKIFF_API SkiffStatus SkiffTaskCreate(const SkiffTaskOptions* options, SkiffPipeline** pipeline);
SKIFF_API void SkiffPipelineDestroy(SkiffPipeline* pipeline);
/* kSkiffOcr, kSkiffClassifier, kSkiffDetector or kSkiffSegmenter. */
SKIFF_API int SkiffPipelineKind(const SkiffPipeline* pipeline);
/* How many calls at once it takes to keep the device busy. */
SKIFF_API int SkiffPipelineConcurrency(const SkiffPipeline* pipeline);
/* The name of a class, or NULL if the model's file has none for this id. */
SKIFF_API const char* SkiffPipelineLabel(const SkiffPipeline* pipeline, int id);

typedef struct SkiffRunOptions {
  size_t size;
  /* Asked now and then, from any thread of the call. Anything but zero ends it. */
  int (*should_stop)(void* context);
  void* context;
  const SkiffDocumentOptions* documents; /* For the paths given to SkiffRunAll. */
} SkiffRunOptions;

SKIFF_API SkiffStatus SkiffRun(const SkiffPipeline* pipeline, const SkiffImage* picture,
                               const SkiffRunOptions* options, SkiffResult** result);

/* Exactly one is set. A path is that of a file or of a folder. */
typedef struct SkiffInput {
  const char* path;
  const SkiffDocument* document;
  const SkiffImage* image;
} SkiffInput;

/* It and all that it points to are the library's, and last until `deliver` returns. */
typedef struct SkiffPage {
  const char* file; /* Empty unless the input is a path. */
  int input;        /* The index of the input that it stems from. */
  int number;       /* Within the file, from 1. It is 0 if the file could not be opened. */
  int pages;
  double progress;   /* The share of the job that is done with this page. */
  const char* error; /* NULL, or why the page could not be read. The next two are then NULL. */
  const SkiffImage* image;
  const SkiffResult* result;
} SkiffPage;

/* Works on all pages of all inputs, several at once, and calls `deliver` for each in order, on the
 * caller's thread. A bad file or page does not end the job, but `deliver` does, by returning
 * anything but zero. */
SKIFF_API SkiffStatus SkiffRunAll(const SkiffPipeline* pipeline, const SkiffInput* inputs,
                                  size_t count, const SkiffRunOptions* options,
                                  int (*deliver)(const SkiffPage* page, void* context),
                                  void* context);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */
