/* Where the threads of a team wait for each other. It is both CUDA C++ and OpenCL C. */

#define XPU_ONCE(...)                                                                                        \
  do {                                                                                                       \
    __syncthreads();                                                                                         \
    if (threadIdx.x == 0) {                                                                                  \
      __VA_ARGS__;                                                                                           \
    }                                                                                                        \
    __syncthreads();                                                                                         \
  } while (0)

#define xpu_team_stopped xpu_stopped

XPU_INLINE void xpu_begin_team_loop(xpu_context *cx) {
  __syncthreads();
  cx->in_team_loop = true;
}

/* After a loop and a barrier: of the loop's faults, the lowest becomes the team's. */
XPU_INLINE void xpu_report_lowest(xpu_context *cx) {
  const xpu_fault own = cx->fault;
  if (own.site && xpu_team_rank(own.iteration) == xpu_team_horizon)
    xpu_report(cx, 0, own.site, own.values[0], own.values[1], own.values[2]);
}
