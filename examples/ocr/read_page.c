/* Prints the text of a picture, a PDF or a folder of them, through the C API.
 *
 * Usage: read_page_c DETECTOR RECOGNISER INPUT */
#include <skiff/tasks_c.h>
#include <stdio.h>

static int Print(const SkiffPage* page, void* failures) {
  if (page->error) {
    fprintf(stderr, "%s: %s\n", page->file, page->error);
    ++*(int*)failures;
  } else {
    fputs(SkiffResultText(page->result), stdout);
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: read_page_c DETECTOR RECOGNISER INPUT\n", stderr);
    return 1;
  }
  const SkiffOcrOptions options = {
      .size = sizeof options, .detector = argv[1], .recognizer = argv[2]};
  const SkiffInput input = {.path = argv[3]};
  SkiffPipeline* ocr;
  int failures = 0;
  if (SkiffOcrCreate(&options, &ocr) != kSkiffOk ||
      SkiffRunAll(ocr, &input, 1, NULL, Print, &failures) != kSkiffOk) {
    fprintf(stderr, "%s\n", SkiffLastError());
    ++failures;
  }
  SkiffPipelineDestroy(ocr);
  return failures > 0;
}
