/* Joins the job and leaves it, and makes sure that it never hangs.
 *
 * A rank that has waited for a while, or whose script has ended, takes part in a census: a reduction on a
 * communicator of its own, which completes only when every rank is in that state. All ranks see the same
 * results. If they show round after round that no message has moved, the job is stuck. */
#include "mpi/job.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOVED, RUNNING, ANSWERS };
enum { ROUNDS_PER_SECOND = 4, USUAL_PATIENCE = 10, UNTIMED_POLLS = 64 };
/* Spinning for longer would starve a rank that shares this core. */
static const double spin_seconds = 50e-6;

static xpu_job job;
static pid_t process; /* a forked child inherits the exit handler, but is no rank */

static struct {
  MPI_Comm channel;
  MPI_Request request;
  int own[ANSWERS], all[ANSWERS];
  bool moved;
  double next_round;
  long quiet_rounds, patience; /* in rounds; 0 is endless */
} census;

/* ---- Waiting ---- */

void xpu_note_progress(void) { census.moved = true; }

static void end_job(int status) {
  fflush(NULL);
  usleep(200000); /* so that ranks which fail together can all say why */
  MPI_Abort(MPI_COMM_WORLD, status);
}

/* Returns whether a round has just been completed. */
static bool advance_census(bool running) {
  if (census.request != MPI_REQUEST_NULL) {
    int done;
    MPI_Test(&census.request, &done, MPI_STATUS_IGNORE);
    if (done) census.quiet_rounds = census.all[MOVED] ? 0 : census.quiet_rounds + 1;
    return done;
  }
  if (running && MPI_Wtime() < census.next_round) return false;
  census.next_round = MPI_Wtime() + 1.0 / ROUNDS_PER_SECOND;
  census.own[MOVED] = census.moved;
  census.own[RUNNING] = running;
  census.moved = false;
  MPI_Iallreduce(census.own, census.all, ANSWERS, MPI_INT, MPI_MAX, census.channel, &census.request);
  return false;
}

void xpu_keep_waiting(xpu_wait *wait) {
  xpu_retire_posted(true);
  /* Most waits end before the clock would have told anything. */
  if (wait->polls < UNTIMED_POLLS) {
    if (++wait->polls == UNTIMED_POLLS) wait->since = MPI_Wtime();
    return;
  }
  double waited = MPI_Wtime() - wait->since;
  if (waited > spin_seconds) sched_yield();
  if (waited * ROUNDS_PER_SECOND < 1 || !advance_census(true)) return;
  if (census.patience <= 0 || census.quiet_rounds < census.patience) return;
  luaL_traceback(wait->L, wait->L, NULL, 1);
  fprintf(stderr,
          "xpu.mpi: deadlock: rank %d waits in %s, and every other rank waits too or has finished. All ranks "
          "must "
          "make the same collective calls, and each receive needs a send\n%s\n",
          job.rank, wait->what, lua_tostring(wait->L, -1));
  end_job(EXIT_FAILURE);
}

/* The interpreter has shown an uncaught error by now, and exits with a status that is not 0. */
static void leave(int status, void *started_here) {
  int finalized;
  MPI_Finalized(&finalized);
  if (getpid() != process || finalized) return;
  if (status != 0 && job.size > 1) {
    fprintf(stderr, "xpu.mpi: rank %d of %d failed with status %d, which ends the job\n", job.rank, job.size,
            status);
    end_job(status);
  }
  fflush(NULL);
  while (!advance_census(false) || census.all[RUNNING]) {
    xpu_retire_posted(true);
    usleep(100);
  }
  if (started_here) MPI_Finalize();
}

/* ---- Starting ---- */

/* A core that several ranks may run on counts as a fraction for each. */
static int share_cores(MPI_Comm node) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  int users[CPU_SETSIZE];
  for (int core = 0; core < CPU_SETSIZE; core++) users[core] = CPU_ISSET(core, &allowed) != 0;
  MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE, MPI_INT, MPI_SUM, node);
  double share = 1e-6; /* makes up for rounding */
  for (int core = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed)) share += 1.0 / users[core];
  return share < 1 ? 1 : (int)share;
}

static void share_node(void) {
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, job.rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &job.node_rank);
  int threads = share_cores(node);
  MPI_Comm_free(&node);
  if (getenv("OMP_NUM_THREADS")) return;
  job.threads = threads;
  char text[16];
  snprintf(text, sizeof text, "%d", threads);
  setenv("OMP_NUM_THREADS", text, 0); /* for a BLAS, which is loaded later */
}

const xpu_job *xpu_join_job(void) {
  if (process) return &job;
  process = getpid();
  int was_running, provided;
  MPI_Initialized(&was_running);
  if (!was_running) MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.size);
  for (int k = 0; k < XPU_CHANNELS; k++) MPI_Comm_dup(MPI_COMM_WORLD, &job.channels[k]);
  MPI_Comm_dup(MPI_COMM_WORLD, &census.channel);
  census.request = MPI_REQUEST_NULL;
  const char *patience = getenv("XPU_MPI_PATIENCE");
  census.patience = ROUNDS_PER_SECOND * (patience ? strtol(patience, NULL, 10) : USUAL_PATIENCE);
  share_node();
  on_exit(leave, was_running ? NULL : &job);
  return &job;
}
