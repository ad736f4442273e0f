/* The process as one rank of a job. Its life is the process's, so it is global, and one Lua state uses it.
 * MPI's own errors end the job, as they do by default. */
#ifndef XPU_MPI_JOB_H
#define XPU_MPI_JOB_H

#include <lauxlib.h>
#include <mpi.h>
#include <stdbool.h>

/* Messages of the user's and of xpu's own never match each other. */
enum { XPU_USER_CHANNEL, XPU_OWN_CHANNEL, XPU_CHANNELS };

typedef struct xpu_job {
  int rank, size;
  int node_rank; /* among the ranks that share memory */
  int threads;   /* this rank's share of the cores, or 0 if OMP_NUM_THREADS decides */
  MPI_Comm channels[XPU_CHANNELS];
} xpu_job;

/* Starts MPI unless it runs, and sees to it that the process's exit ends it (job.c). */
const xpu_job *xpu_join_job(void);

/* A wait starts with its first two members set. xpu_keep_waiting is called after each poll that finds
 * nothing, and ends the job if every rank is waiting in vain. */
typedef struct xpu_wait {
  lua_State *L;
  const char *what;
  int polls;
  double since;
} xpu_wait;
void xpu_keep_waiting(xpu_wait *wait);
/* Call whenever a message has been sent or received. */
void xpu_note_progress(void);

/* Frees the copies of the posted messages that have gone: all, or up to one that has not (module.c). */
void xpu_retire_posted(bool all);

#endif
