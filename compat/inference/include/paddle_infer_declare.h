// The export macro of the Paddle Inference API.
#pragma once

// Marks the public API. Everything else in the library is hidden.
#define PD_INFER_DECL __attribute__((visibility("default")))
