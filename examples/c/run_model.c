/* Runs a model through Paddle's C API: raw float32 values in, and those of its first output out.
 *
 * Usage: run_model MODEL_FOLDER EXTENT... < input > output */
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "pd_inference_api.h"

enum { kMaxRank = 9 };

static int ReadInput(PD_Tensor* input, int rank, char** extents) {
  int32_t shape[kMaxRank];
  size_t size = 1;
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis] = atoi(extents[axis]);
    size *= (size_t)shape[axis];
  }
  PD_TensorReshape(input, (size_t)rank, shape);
  if (PD_GetLastError()) return 0;
  float* values = PD_TensorMutableDataFloat(input, PD_PLACE_CPU);
  if (!values) return 0;
  if (fread(values, sizeof(float), size, stdin) == size) return 1;
  fprintf(stderr, "expected %zu values on standard input\n", size);
  return 0;
}

static int WriteOutput(PD_Tensor* output) {
  PD_PlaceType place;
  int32_t size;
  const float* values = PD_TensorDataFloat(output, &place, &size);
  return values && fwrite(values, sizeof(float), (size_t)size, stdout) == (size_t)size;
}

int main(int argc, char** argv) {
  if (argc < 2 || argc - 2 > kMaxRank) {
    fprintf(stderr, "usage: %s MODEL_FOLDER EXTENT... < input > output\n", argv[0]);
    return 1;
  }
#ifdef _WIN32 /* Its streams would otherwise change the bytes that look like line ends. */
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
#endif
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, argv[1]);
  PD_ConfigSetCpuMathLibraryNumThreads(config, 2);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  if (!predictor) return 1;

  PD_OneDimArrayCstr* input_names = PD_PredictorGetInputNames(predictor);
  PD_OneDimArrayCstr* output_names = PD_PredictorGetOutputNames(predictor);
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, input_names->data[0]);
  PD_Tensor* output = PD_PredictorGetOutputHandle(predictor, output_names->data[0]);
  const int succeeded =
      ReadInput(input, argc - 2, argv + 2) && PD_PredictorRun(predictor) && WriteOutput(output);

  PD_TensorDestroy(output);
  PD_TensorDestroy(input);
  PD_OneDimArrayCstrDestroy(output_names);
  PD_OneDimArrayCstrDestroy(input_names);
  PD_PredictorDestroy(predictor);
  return succeeded ? 0 : 1;
}
