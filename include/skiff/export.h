// The visibility of the library's symbols.
#pragma once

// Marks the public API. Everything else in the library is hidden.
#define SKIFF_API __attribute__((visibility("default")))
