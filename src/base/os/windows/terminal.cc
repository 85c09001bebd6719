#include "base/os/terminal.h"

#include <fcntl.h>
#include <io.h>

#include <bit>
#include <cstdlib>
#include <initializer_list>

#include "base/os/windows/api.h"

namespace skiff::os {
namespace {

HANDLE HandleOf(std::FILE* stream) {
  return std::bit_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
}

}  // namespace

void PrepareStandardStreams() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  for (std::FILE* stream : {stdout, stderr}) {
    if (DWORD mode = 0; GetConsoleMode(HandleOf(stream), &mode) != 0)
      SetConsoleMode(HandleOf(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  // The console outlives the program, so it gets its code page back, after Ctrl-C too.
  static const UINT kCodePage = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    std::fflush(nullptr);
    SetConsoleOutputCP(kCodePage);
  });
  SetConsoleCtrlHandler(
      [](DWORD) -> BOOL {
        SetConsoleOutputCP(kCodePage);
        return FALSE;
      },
      TRUE);
}

// _isatty would count NUL as one.
bool IsTerminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(HandleOf(stream), &mode) != 0;
}

}  // namespace skiff::os
