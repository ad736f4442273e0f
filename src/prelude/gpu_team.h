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

/* Waits for the team, and says whether all is well. */
XPU_INLINE bool xpu_end_team_loop(xpu_context *cx) {
  cx->in_team_loop = false;
  if (!__syncthreads_or(cx->failed)) return true;
  xpu_report_lowest(cx);
  return false;
}

/* Blocks take teams in turn. One whose team failed takes no more: the later ones are not needed. */
template <class Iterate> XPU_INLINE void xpu_run_teams(xpu_context *cx, xpu_gpu_bits count, Iterate iterate) {
  if (threadIdx.x == 0) xpu_team_horizon = ~0ull;
#pragma unroll 1
  for (xpu_gpu_bits team = blockIdx.x, taken = 1; team < count; team += gridDim.x, taken++)
    if ((taken % 16 == 0 && __syncthreads_or(xpu_beyond_horizon(cx, team))) || !iterate(team)) return;
}
