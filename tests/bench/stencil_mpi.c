/* The peer of mpi.lua: a five-point stencil in C with MPI. Takes a side and a number of steps, and prints the
 * seconds of the best of several runs, and a checksum. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 5 };

static void step(long rows, long n, const double *restrict u, double *restrict v) {
  for (long i = 0; i < rows; i++)
    for (long k = i * n + 1; k < i * n + n - 1; k++)
      v[k] = u[k] + 0.2 * (u[k - n] + u[k + n] + u[k - 1] + u[k + 1] - 4 * u[k]);
}

int main(int count, char **arguments) {
  MPI_Init(&count, &arguments);
  int rank, size, n = (int)strtol(arguments[1], NULL, 10), steps = (int)strtol(arguments[2], NULL, 10);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  long first = (long)n * rank / size, rows = (long)n * (rank + 1) / size - first;
  int below = rank > 0 ? rank - 1 : MPI_PROC_NULL, above = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  double *u = calloc((size_t)(rows + 2) * n, sizeof *u), *v = calloc((size_t)(rows + 2) * n, sizeof *v);
  for (long i = 1; i <= rows; i++)
    for (long j = 0; j < n; j++) u[i * n + j] = v[i * n + j] = (double)((first + i) * (j + 1) % 7);

  long top = rank == 0 ? 2 : 1, inner = (rank == size - 1 ? rows : rows + 1) - top;
  double best = 1e300, sum = 0;
  for (int run = 0; run < RUNS; run++) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int k = 0; k < steps; k++) {
      MPI_Request requests[4];
      MPI_Irecv(u, n, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[0]);
      MPI_Irecv(u + (rows + 1) * n, n, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[1]);
      MPI_Isend(u + n, n, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[2]);
      MPI_Isend(u + rows * n, n, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[3]);
      MPI_Status statuses[4];
      MPI_Waitall(4, requests, statuses);
      step(inner, n, u + top * n, v + top * n);
      double *old = u;
      u = v;
      v = old;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (MPI_Wtime() - start < best) best = MPI_Wtime() - start;
  }
  for (long k = n; k < (rows + 1) * n; k++) sum += u[k] * u[k];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%.9f %.8e\n", best, sum);
  free(u);
  free(v);
  MPI_Finalize();
  return 0;
}
