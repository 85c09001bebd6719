// The standard streams of a command-line program.
#pragma once

#include <cstdio>

namespace skiff::os {

// Makes the streams pass bytes unchanged, and a terminal take them as UTF-8 with escape sequences.
// Only Windows needs this.
void PrepareStandardStreams();

bool IsTerminal(std::FILE* stream);

}  // namespace skiff::os
