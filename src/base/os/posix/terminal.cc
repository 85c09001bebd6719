#include "base/os/terminal.h"

#include <unistd.h>

namespace skiff::os {

void PrepareStandardStreams() {}

bool IsTerminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

}  // namespace skiff::os
