/* A team is a block of GPU threads. Each runs the team's own code and gets the same values from it, so all
 * take the same path to every barrier. */

extern __shared__ __attribute__((aligned(64))) char xpu_team_memory[];
#define xpu_shared(cx) xpu_team_memory

#define XPU_ONCE_INTO(variable, ...)                                                                         \
  do {                                                                                                       \
    __shared__ xpu_gpu_bits xpu_once[(sizeof(variable) + 7) / 8];                                            \
    XPU_ONCE(__VA_ARGS__; memcpy(xpu_once, &(variable), sizeof(variable)));                                  \
    memcpy(&(variable), xpu_once, sizeof(variable));                                                         \
  } while (0)

__shared__ bool xpu_team_failed;

XPU_INLINE void xpu_begin_teams() {
  if (threadIdx.x > 0) return;
  xpu_team_horizon = ~0ull;
  xpu_team_failed = false;
}

/* Waits for the team, and says whether all is well. HIP's __syncthreads_or would not order the loop's writes
 * to global memory. All have read the flag before the next loop can raise it, since that starts with a
 * barrier. */
XPU_INLINE bool xpu_end_team_loop(xpu_context *cx) {
  cx->in_team_loop = false;
  if (cx->failed) xpu_team_failed = true;
  __syncthreads();
  if (!xpu_team_failed) return true;
  xpu_report_lowest(cx);
  return false;
}
