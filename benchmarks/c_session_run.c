/* Times a small TF_SessionRun, and shows whether memory grows. Build it against each library:
 *
 *   cc -O2 benchmarks/c_session_run.c $(headrace c-config --cflags --libs) -o ours
 *   cc -O2 benchmarks/c_session_run.c -I$W/include -L$W -l:libtensorflow_cc.so.2 \
 *       -l:libtensorflow_framework.so.2 -Wl,-rpath,$W -o theirs
 *
 * W is the `tensorflow` folder of TensorFlow's wheel.
 */
#include <sys/resource.h>
#include <time.h>

#include "../tests/capi/helpers.h"

enum { RUNS = 100000, ROUNDS = 3 };

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(void) {
  s = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  TF_Output y = binary(graph, "Add", binary(graph, "Mul", x, x), constant(graph, "one", 1));
  TF_Session* session = open_session(graph);
  CHECK(run(session, x, 3, y, s) == 10);
  for (int round = 0; round < ROUNDS && !failures; ++round) {
    double start = seconds();
    for (int i = 0; i < RUNS; ++i) CHECK(run(session, x, 3, y, s) == 10);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%.2f us per run, peak memory %ld kB\n", (seconds() - start) / RUNS * 1e6,
           usage.ru_maxrss);
  }
  return failures != 0;
}
