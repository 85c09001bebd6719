/* Paddle's C API, on Skiff. Each function does what its namesake in paddle_inference_api.h does.
 *
 * No exception crosses it. A call that fails returns NULL, FALSE, zero or PD_DATA_UNK, and leaves
 * its message for PD_GetLastError. It also prints the message to standard error, since bindings
 * that were written for Paddle do not ask. */
#pragma once

#include "pd_common.h"
#include "pd_config.h"
#include "pd_predictor.h"
#include "pd_tensor.h"
#include "pd_types.h"
#include "pd_utils.h"

/* Returns why this thread's latest call failed, or NULL. The Destroy functions do not count
 * as calls. The text is valid until the next one. Paddle lacks this function. */
PADDLE_CAPI_EXPORT const char* PD_GetLastError(void);
