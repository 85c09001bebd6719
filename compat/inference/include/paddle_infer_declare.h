// The export macro of the Paddle Inference API.
#pragma once

// Marks the public API. Everything else in the library is hidden.
#ifndef _WIN32
#define PD_INFER_DECL __attribute__((visibility("default")))
#elif defined(SKIFF_BUILDING)
#define PD_INFER_DECL __declspec(dllexport)
#else
#define PD_INFER_DECL
#endif

// These mark what a library of custom operators exports, and what it keeps to itself.
#ifdef _WIN32
#define PD_PLUGIN_EXPORT __declspec(dllexport)
#define PD_PLUGIN_LOCAL
#else
#define PD_PLUGIN_EXPORT __attribute__((used, visibility("default")))
#define PD_PLUGIN_LOCAL __attribute__((visibility("hidden")))
#endif
