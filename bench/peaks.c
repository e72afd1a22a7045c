/*===- peaks.c - The most that this machine can multiply, and read --------===*
 * Takes the number of threads. Prints a line for each peak: its kind, what it does
 * in a second, and its name. Each is the best of several tries.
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
typedef int Integers __attribute__((vector_size(kVectorBytes)));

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

/* Defines `name`, which repeats `step` on each sum. It is in assembly, as a compiler would lift a
 * product of constants out of the loop. `place` is the constraint for a vector register. */
#define INTEGER_LOOP(name, place, step)                                                            \
  static void *name(void *unused) {                                                                \
    const Integers factor = (Integers){0} + (int)sink;                                             \
    Integers sums[kSums] = {0}, term;                                                              \
    for (long trip = 0; trip < kTrips; ++trip)                                                     \
      for (int i = 0; i < kSums; ++i)                                                              \
        __asm__ volatile(step                                                                      \
                         : [sum] "+" place(sums[i]), [term] "=&" place(term)                       \
                         : [x] place(factor));                                                     \
    return unused;                                                                                 \
  }

#ifdef __AVX512VNNI__
INTEGER_LOOP(dotBytes, "v", "vpdpbusd %[x], %[x], %[sum]")
#elif defined(__AVXVNNI__)
INTEGER_LOOP(dotBytes, "x", "%{vex%} vpdpbusd %[x], %[x], %[sum]")
#elif defined(__AVX2__)
INTEGER_LOOP(addWordPairs, "v", "vpmaddwd %[x], %[x], %[term]; vpaddd %[term], %[sum], %[sum]")
INTEGER_LOOP(addBytePairs, "v",
             "vpmaddubsw %[x], %[x], %[term]; vpmaddwd %[x], %[term], %[term];"
             "vpaddd %[term], %[sum], %[sum]")
#elif defined(__ARM_FEATURE_MATMUL_INT8)
INTEGER_LOOP(multiplyMatrices, "w", "smmla %[sum].4s, %[x].16b, %[x].16b")
#elif defined(__ARM_FEATURE_DOTPROD)
INTEGER_LOOP(dotBytes, "w", "sdot %[sum].4s, %[x].16b, %[x].16b")
#else
INTEGER_LOOP(addWords, "w", "smlal %[sum].4s, %[x].4h, %[x].4h")
#endif

static const struct Peak {
  const char *kind, *name;
  void *(*loop)(void *);
  /* The products that one step adds to each 32-bit sum. */
  int terms;
} kPeaks[] = {
    {"float", "fma", multiply, 1},
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
    {"integer", "vpdpbusd", dotBytes, 4},
#elif defined(__AVX2__)
    {"integer", "vpmaddwd+vpaddd", addWordPairs, 2},
    {"saturating", "vpmaddubsw+vpmaddwd+vpaddd", addBytePairs, 4},
#elif defined(__ARM_FEATURE_MATMUL_INT8)
    {"integer", "smmla", multiplyMatrices, 8},
#elif defined(__ARM_FEATURE_DOTPROD)
    {"integer", "sdot", dotBytes, 4},
#else
    {"integer", "smlal", addWords, 1},
#endif
};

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
  for (const struct Peak *peak = kPeaks; peak < kPeaks + sizeof kPeaks / sizeof *kPeaks; ++peak) {
    const double operations = 2.0 * peak->terms * kSums * kTrips * kVectorBytes / sizeof(float);
    const double seconds = fastest(peak->loop, threads, memory);
    printf("%s %g %s\n", peak->kind, (double)threads * operations / seconds, peak->name);
  }
  printf("memory %g read\n", (double)threads * kBytes / fastest(stream, threads, memory));
  free(memory);
  return 0;
}
