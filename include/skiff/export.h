// The visibility of the library's symbols.
#pragma once

// Marks what the library that defines it exports, be that Skiff or a plug-in.
#ifdef _WIN32
#define SKIFF_EXPORT __declspec(dllexport)
#else
#define SKIFF_EXPORT __attribute__((visibility("default")))
#endif

// Marks the public API. Everything else in the library is hidden. The API has no variables, so its
// users on Windows need no dllimport.
#if defined(_WIN32) && !defined(SKIFF_BUILDING)
#define SKIFF_API
#else
#define SKIFF_API SKIFF_EXPORT
#endif
