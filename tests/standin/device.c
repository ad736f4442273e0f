/* The process that plays one GPU. It maps only that device's live allocations, so a kernel that strays from
 * them ends it. Each thread of a block is a fiber, which runs until it reaches a barrier or a shuffle.
 * Blocks run one at a time, and blocks and threads mostly out of order. */
#include "protocol.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <unistd.h>

/* A GPU thread has 512 KiB of local memory at most. The odd part spreads the stacks over the cache. */
enum { STACK_BYTES = (640 << 10) + 448 };

typedef struct triple {
  unsigned x, y, z;
} triple;

typedef struct fiber {
  jmp_buf resume;
  bool created;
  enum { RUNNABLE, AT_BARRIER, AT_SHUFFLE, ENDED } state;
  triple index;
  unsigned source;
  uint64_t mask, offered, received;
} fiber;

/* Kernels link against these and the two functions named standin_*. */
triple threadIdx, blockIdx, blockDim, gridDim;
unsigned warpSize;
_Alignas(64) char standin_dynamic_shared[MAX_SHARED_BYTES];

static fiber fibers[MAX_THREADS], *current;
static char stacks[MAX_THREADS][STACK_BYTES];
static jmp_buf scheduler;
static void (*run_thread)(const char *packed);
static const char *packed;
static bool votes_cast, votes_counted;

static _Noreturn void fail(const char *cause) {
  fprintf(stderr, "CUDA stand-in: %s\n", cause);
  _exit(1);
}

static void yield(int state) {
  current->state = state;
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

/* Returns whether any thread of the block came with a true vote. */
bool standin_barrier(bool vote) {
  votes_cast |= vote;
  yield(AT_BARRIER);
  return votes_counted;
}

uint64_t standin_shuffle(uint64_t mask, uint64_t value, unsigned source) {
  current->mask = mask;
  current->offered = value;
  current->source = source;
  yield(AT_SHUFFLE);
  return current->received;
}

static void fiber_main(void) {
  for (;;) {
    run_thread(packed);
    yield(ENDED);
  }
}

/* Contexts only start fibers: switching between them would cost a system call each time. */
static _Noreturn void enter_current(void) {
  if (current->created) _longjmp(current->resume, 1);
  static ucontext_t context;
  current->created = true;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stacks[current - fibers], .ss_size = STACK_BYTES};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
  fail("cannot start a fiber");
}

static void resume(fiber *thread) {
  current = thread;
  threadIdx = thread->index;
  if (!_setjmp(scheduler)) enter_current();
}

/* Completes the shuffle that lanes wait at, if any. */
static bool shuffle(fiber *lanes, unsigned count) {
  uint64_t waiting = 0;
  for (unsigned k = 0; k < count; k++) waiting |= (uint64_t)(lanes[k].state == AT_SHUFFLE) << k;
  for (unsigned k = 0; k < count; k++) {
    if (!(waiting >> k & 1)) continue;
    if (lanes[k].mask != waiting) fail("the lanes at a shuffle are not those in its mask");
    lanes[k].received = lanes[lanes[k].source].offered;
    lanes[k].state = RUNNABLE;
  }
  return waiting != 0;
}

static void run_warp(fiber *lanes, unsigned count, bool backwards) {
  do {
    for (unsigned k = 0; k < count; k++) {
      fiber *lane = &lanes[backwards ? count - 1 - k : k];
      if (lane->state == RUNNABLE) resume(lane);
    }
  } while (shuffle(lanes, count));
}

static void run_block(unsigned threads, bool backwards) {
  unsigned warps = (threads + warpSize - 1) / warpSize;
  for (unsigned ended = 0; ended < threads; backwards = !backwards) {
    if (ended) fail("some threads of a block ended while others wait at a barrier");
    votes_counted = votes_cast;
    votes_cast = false;
    for (unsigned k = 0; k < threads; k++) fibers[k].state = RUNNABLE;
    for (unsigned k = 0; k < warps; k++) {
      unsigned first = warpSize * (backwards ? warps - 1 - k : k);
      run_warp(fibers + first, threads - first < warpSize ? threads - first : warpSize, backwards);
    }
    for (unsigned k = 0; k < threads; k++) ended += fibers[k].state == ENDED;
  }
}

static triple index_in(triple extent, uint64_t n) {
  return (triple){n % extent.x, n / extent.x % extent.y, n / extent.x / extent.y};
}

static void run(const request *order) {
  void (*start_block)(void) = (void (*)(void))dlsym(order->library, "standin_start_block");
  run_thread = (void (*)(const char *))dlsym(order->library, "standin_run_thread");
  packed = order->data;
  warpSize = order->warp_size;
  gridDim = (triple){order->grid[0], order->grid[1], order->grid[2]};
  blockDim = (triple){order->block[0], order->block[1], order->block[2]};
  unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned k = 0; k < threads; k++) fibers[k].index = index_in(blockDim, k);
  uint64_t blocks = (uint64_t)gridDim.x * gridDim.y * gridDim.z;
  for (uint64_t k = 0; k < blocks; k++) {
    /* The first, and then the others from the last down. */
    blockIdx = index_in(gridDim, (blocks - k) % blocks);
    start_block();
    memset(standin_dynamic_shared, 0xa5, order->shared_bytes);
    run_block(threads, k % 2);
  }
  send(CHANNEL_FD, "", 1, 0);
}

static void load(const char *path) {
  loaded answer = {.library = dlopen(path, RTLD_NOW)};
  if (!answer.library) fail(dlerror());
  answer.layout = *(const parameters *)dlsym(answer.library, "standin_parameters");
  send(CHANNEL_FD, &answer, sizeof answer, 0);
}

static void serve(const request *order) {
  void *address = (void *)order->address; /* NOLINT(performance-no-int-to-ptr) */
  switch (order->kind) {
  case MAP:
    if (mmap(address, order->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, MEMORY_FD,
             (off_t)(order->address - DEVICE_BASE)) != address)
      fail("cannot map an allocation");
    break;
  case UNMAP: munmap(address, order->size); break;
  case LOAD: load(order->data); break;
  case UNLOAD: dlclose(order->library); break;
  case RUN: run(order); break;
  }
}

/* Even an endless kernel ends with the program that launched it. */
static void *end_with_driver(void *unused) {
  while (poll(&(struct pollfd){.fd = CHANNEL_FD, .events = POLLRDHUP}, 1, -1) < 1) continue;
  _exit(0);
  return unused;
}

int main(void) {
  static _Alignas(request) char buffer[sizeof(request) + MAX_PARAMETER_BYTES];
  pthread_t watcher;
  signal(SIGINT, SIG_IGN);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  pthread_create(&watcher, NULL, end_with_driver, NULL);
  while (recv(CHANNEL_FD, buffer, sizeof buffer, 0) > 0) serve((const request *)buffer);
  return 0;
}
