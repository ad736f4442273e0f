/* The passes from IR to IR. Each leaves a kernel that ir_verify accepts. */
#ifndef XPU_COMPILER_PASSES_H
#define XPU_COMPILER_PASSES_H

#include "compiler/ir.h"

/* A copy in `arena` that can be changed freely. It shares sites, accesses and names with the original, and
 * every instruction keeps its id. */
ir_kernel *ir_clone(const ir_kernel *kernel, xpu_arena *arena);

/* Removes what the front end's simple ways leave behind, with no change to any result or fault. Some
 * steps run only once the kernel is `proved`. */
void ir_simplify(ir_kernel *kernel, bool proved);

/* An array along whose rows an inner loop runs, or -1, and that loop's last index. */
typedef struct ir_rows {
  int array;
  const ir_inst *last;
} ir_rows;
/* For a proved kernel. The first finds whether its inner loops can become those of teams; the second turns
 * them into such loops, and says whether it did. A target that `has_lanes` may get some without becoming
 * teams. */
ir_rows ir_find_rows(ir_kernel *kernel);
bool ir_spread_inner_loops(ir_kernel *kernel, bool has_lanes);

/* For a proved kernel: how far before the last axis lies one along which it moves better through memory, or
 * 0. Once the two are exchanged, the argument block must have them so too. */
int ir_better_axis(ir_kernel *kernel);
void ir_exchange_axes(ir_kernel *kernel, int distance);

/* The launch that a kernel is specialised for, and an integer of its argument block that the code relies on.
 */
typedef struct ir_launch {
  const char *block;
  int64_t block_size, iterations;
} ir_launch;
typedef struct ir_guess {
  int64_t offset, value;
} ir_guess;
typedef XPU_LIST(ir_guess) ir_guesses;

/* For a proved kernel. Both add to `guesses`, and leave it simplified. It then serves only launches that meet
 * those, with a block of the same size. */
void ir_guess_numbers(ir_kernel *kernel, const ir_launch *launch, ir_guesses *guesses);
/* Makes one iteration of all that differ only on short last axes, and returns how many those
 * are. For a fault in the k-th of them, from 0, the site's number is higher by k times the sites that the
 * kernel had. */
int ir_fold_short_axes(ir_kernel *kernel, const ir_launch *launch, ir_guesses *guesses);
/* Whether a launch is so tall and thin that an axis of this count probably has components or channels. */
static inline bool ir_is_thin(int64_t count, int64_t iterations) {
  enum { THIN_AXIS = 24, TALLNESS = 32 };
  return count <= THIN_AXIS && iterations >= TALLNESS * count * count;
}

/* For a proved kernel that transposes: makes one iteration of every IR_STRIP along an axis, after perhaps
 * exchanging that with the last. The axis must then count the strips, and have its former count as its step.
 */
enum { IR_STRIP = 8 };
typedef struct ir_strips {
  int64_t stride_at; /* where the argument block has that of the columns; 0 if the kernel is unchanged */
  int unit;          /* of that stride, in bytes */
  int axis;
  bool exchanges;
  bool suits_large; /* it gains beyond the cache whatever the stride */
} ir_strips;
ir_strips ir_take_strips(ir_kernel *kernel);

/* For a proved kernel on a GPU: pads shared arrays that are read by columns, while they all fit `most_bytes`.
 */
void ir_spread_over_banks(ir_kernel *kernel, int64_t most_bytes);

/* A call of a helper that holds a loop. It takes the first values of the loop's `states` phis, a limit on the
 * passes or -1 for none, and then what the loop only reads. It returns whether it reached the limit, the phis
 * if so, and then the loop's outcome if not. */
typedef struct ir_pausable {
  ir_inst *call, *loop;
  int states;
} ir_pausable;
/* For the LOOP that ends `region`. */
ir_pausable ir_make_pausable(ir_kernel *kernel, ir_region *region);

/* For a proved kernel, on a target that rounds singles correctly: makes arithmetic single where that changes
 * no result, and says whether it did. */
bool ir_narrow(ir_kernel *kernel);

/* For a proved kernel: gives powers with a captured exponent a quick way for the smallest whole ones. */
void ir_expand_powers(ir_kernel *kernel);

/* Brings `team_loops` up to date with the body. */
void ir_list_team_loops(ir_kernel *kernel);

/* Applies `options.single_precision` and `options.trap_nan`. */
void ir_lower_precision(ir_kernel *kernel);
/* A trapped operation takes the site of its check. */
void ir_trap_nan(ir_kernel *kernel);
/* Makes an ACCUMULATE of a sum of floats an ATOMIC, and appends a check that it made no NaN. */
void ir_trap_accumulation(ir_builder *b, ir_inst *sum);

/* NULL if the kernel keeps the rules of ir.h, else the first that it breaks. */
const char *ir_verify(const ir_kernel *kernel);
const char *ir_print(const ir_kernel *kernel);
/* If XPU_DUMP_IR is set, prints the kernel to stderr, unless the value is "verify", and fails the compilation
 * if the kernel is malformed. */
void ir_trace(const ir_kernel *kernel, const char *after);

#endif
