/* The Gaussian of vegas.lua by GSL's VEGAS. Takes the calls of an iteration, the iterations of warm-up, the
 * most iterations after that, and a relative error to stop at. Prints value, error, calls and seconds. */
#include <gsl/gsl_math.h>
#include <gsl/gsl_monte_vegas.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double gaussian(double *x, size_t dimensions, void *calls) {
  double squares = 0;
  for (size_t axis = 0; axis < dimensions; axis++) squares += (x[axis] - 0.5) * (x[axis] - 0.5);
  ++*(long *)calls;
  return 1e4 / (M_PI * M_PI) * exp(-100 * squares);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int count, char **arguments) {
  if (count != 5) return 2;
  size_t each = (size_t)atof(arguments[1]);
  int warmup = atoi(arguments[2]), iterations = atoi(arguments[3]);
  double rtol = atof(arguments[4]), low[] = {0, 0, 0, 0}, high[] = {1, 1, 1, 1}, value = 0, error = 0;
  long calls = 0;
  gsl_monte_function f = {gaussian, 4, &calls};
  gsl_rng *generator = gsl_rng_alloc(gsl_rng_taus2); /* faster than the default */
  gsl_monte_vegas_state *state = gsl_monte_vegas_alloc(4);
  double start = now();
  for (int iteration = -warmup; iteration < iterations; iteration++) {
    gsl_monte_vegas_params parameters;
    gsl_monte_vegas_params_get(state, &parameters);
    parameters.iterations = 1;
    parameters.stage = iteration == -warmup ? 0
                       : iteration <= 0     ? 1
                                            : 3; /* 1 keeps the grid, 3 the sums too */
    gsl_monte_vegas_params_set(state, &parameters);
    gsl_monte_vegas_integrate(&f, low, high, 4, each, generator, state, &value, &error);
    if (iteration > 0 && error <= rtol * value) break;
  }
  printf("%.17g %.17g %ld %.9f\n", value, error, calls, now() - start);
  gsl_monte_vegas_free(state);
  gsl_rng_free(generator);
  return 0;
}
