/*===- peaks.c - The most that this machine can multiply, and read --------===*
 * Takes the number of threads. Prints f32 operations and then bytes per second,
 * each the best of several tries.
 *===----------------------------------------------------------------------===*/

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifdef __AVX512F__
enum { kVectorBytes = 64 };
#elif defined(__AVX__)
enum { kVectorBytes = 32 };
#else
enum { kVectorBytes = 16 };
#endif
typedef float Vector __attribute__((vector_size(kVectorBytes)));

enum { kSums = 12, kTrips = 20000000, kBytes = 512 << 20, kStreams = 4, kTries = 7 };

static volatile float sink = 1;

static void *multiply(void *unused) {
  const Vector factor = (Vector){0} + sink * 1e-3F;
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i)
    sums[i] = factor + (float)i;
  for (long trip = 0; trip < kTrips; ++trip)
    for (int i = 0; i < kSums; ++i)
      sums[i] = __builtin_elementwise_fma(factor, factor, sums[i]);
  for (int i = 1; i < kSums; ++i)
    sums[0] += sums[i];
  sink = __builtin_reduce_max(sums[0]) > 0;
  return unused;
}

static void *stream(void *memory) {
  const long length = kBytes / kVectorBytes / kStreams;
  Vector sums[kStreams] = {0};
  for (long i = 0; i < length; ++i)
    for (int part = 0; part < kStreams; ++part)
      sums[part] += ((const Vector *)memory)[part * length + i];
  sink = __builtin_reduce_max(sums[0] + sums[1] + sums[2] + sums[3]) >= 0;
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double fastest(void *(*work)(void *), long threads, char *memory) {
  double best = 1e9;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    pthread_t workers[threads];
    const double start = now();
    for (long i = 0; i < threads; ++i)
      pthread_create(&workers[i], NULL, work, memory + i * kBytes);
    for (long i = 0; i < threads; ++i)
      pthread_join(workers[i], NULL);
    const double seconds = now() - start;
    best = seconds < best ? seconds : best;
  }
  return best;
}

int main(int argc, char **argv) {
  const long threads = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  char *memory = threads > 0 ? aligned_alloc(2 << 20, threads * kBytes) : NULL;
  if (!memory)
    return 1;
  madvise(memory, threads * kBytes, MADV_HUGEPAGE);
  memset(memory, 0, threads * kBytes);
  const double operations = 2.0 * kSums * kTrips * kVectorBytes / sizeof(float);
  printf("%g ", (double)threads * operations / fastest(multiply, threads, memory));
  printf("%g\n", (double)threads * kBytes / fastest(stream, threads, memory));
  free(memory);
  return 0;
}
