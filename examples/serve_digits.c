/* Reads a hand-drawn digit with the model that digits.py saves.
 *
 *   headrace run examples/digits.py model
 *   cc examples/serve_digits.c $(headrace c-config --cflags --libs) -o serve_digits
 *   ./serve_digits model
 */
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static const char PICTURE[] =
    "...##..."
    "..####.."
    "..#..#.."
    "..#..##."
    "..#..##."
    "..#..#.."
    "..####.."
    "...##...";

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s SAVED_MODEL\n", argv[0]);
    return 2;
  }
  const char* tag = "serve";
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  check(status);

  TF_Output input = {TF_GraphOperationByName(graph, "serving_default_images"), 0};
  TF_Output output = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  int64_t dims[] = {1, 8, 8, 1};
  TF_Tensor *image = TF_AllocateTensor(TF_FLOAT, dims, 4, 64 * sizeof(float)), *scores;
  float* pixels = TF_TensorData(image);
  for (int i = 0; i < 64; ++i) pixels[i] = PICTURE[i] == '#';
  TF_SessionRun(session, NULL, &input, &image, 1, &output, &scores, 1, NULL, 0, NULL, status);
  check(status);

  const float* score = TF_TensorData(scores);
  int best = 0;
  for (int digit = 1; digit < TF_Dim(scores, 1); ++digit) {
    if (score[digit] > score[best]) best = digit;
  }
  printf("The picture shows a %d.\n", best);

  TF_DeleteTensor(image);
  TF_DeleteTensor(scores);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
