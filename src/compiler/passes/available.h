/* The values that need no computing again, during a walk through a function in order. */
#ifndef XPU_COMPILER_PASSES_AVAILABLE_H
#define XPU_COMPILER_PASSES_AVAILABLE_H

#include "compiler/passes/flow.h"

typedef struct ir_available {
  const ir_kernel *kernel;
  xpu_arena *arena;
  struct ir_known **buckets;
  size_t bucket_count;
  ir_list writes; /* all that may change memory so far, on any path; a moment is a length of this list */
} ir_available;

ir_available ir_available_new(const ir_kernel *kernel, xpu_arena *arena);

/* What an instruction like `like` would yield in `scope`, if that is at hand, or else NULL. */
ir_inst *ir_recall(const ir_available *known, const ir_inst *like, const ir_scope *scope);
/* Notes that `inst` ran in `scope`. It is pure, a load or a CHECK_RANGE. */
void ir_remember(ir_available *known, ir_inst *inst, const ir_scope *scope);
/* Notes that a load would now yield what `store`, a STORE or LOCAL_STORE, just wrote, if that is sure. */
void ir_remember_store(ir_available *known, const ir_inst *store, const ir_scope *scope);

/* Adds `inst` to the writes if it is one. `known` is an ir_available. */
void ir_note_write(void *known, ir_inst *inst);
/* Whether no write since `moment` can have changed what `inst` yields. */
bool ir_undisturbed(const ir_available *known, const ir_inst *inst, int moment);

/* Whether two accesses to arrays surely name the same scalar. */
bool ir_same_place(const ir_inst *a, const ir_inst *b);
/* Whether `inst`, a call or an access to an array, may read or change any of the bytes that `access` names.
 */
bool ir_may_touch(const ir_kernel *kernel, const ir_inst *inst, const ir_access *access);
/* Whether a store of this kind may be given an integer that does not fit. */
bool ir_may_truncate(const ir_kernel *kernel, xpu_kind kind);

#endif
