/* What each of Lua's instructions does to the current frame. Where control goes next is control.c's affair.
 */
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/message.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/team.h"

void pe_locate(evaluator *e, int pc) {
  pe_frame *frame = e->now.frame;
  const bc_function *function = frame->function;
  frame->pc = pc;
  if (!function->history->library && frame->site->line != function->code[pc].line) {
    ir_site *site = XPU_COPY(e->arena, frame->site, 1);
    site->line = function->code[pc].line;
    frame->site = site;
  }
  e->now.b.site = frame->site;
}

static value contents(evaluator *e, value variable) {
  if (!pe_is_variable(variable)) return variable;
  PE_DISTRIBUTE(e, variable, contents(e, variable));
  return variable.kind == V_OUTER ? pe_host_upvalue(e, variable, variable.id)
                                  : pe_object_of(e, variable)->items.at[0];
}

static values set_contents(evaluator *e, value variable, value v, const char *name) {
  PE_DISTRIBUTE_ALL(e, variable, set_contents(e, variable, v, name));
  if (variable.kind == V_OUTER) pe_refuse_sharing(e, name ? name : "an upvalue");
  pe_check_own(e, variable, name);
  pe_change(e, variable)->items.at[0] = v;
  return pe_nothing;
}

static value named(value v, const char *role, const char *name) {
  if (name) v.name = name;
  if (name) v.role = role;
  if (name && (v.kind == V_NUMBER || v.kind == V_BOOLEAN) && !v.inst->name && !ir_is(v.inst, IR_FLOATING))
    v.inst->name = name;
  return v;
}

value pe_register(evaluator *e, int reg) {
  const pe_frame *frame = e->now.frame;
  const char *name =
      frame->function->history->library ? NULL : bc_local_name(frame->function, reg, frame->pc);
  return named(contents(e, frame->registers.at[reg]), "local", name);
}

void pe_set_register(evaluator *e, int reg, value v) {
  value *variable = &e->now.frame->registers.at[reg];
  if (e->now.dead) return;
  if (pe_is_variable(*variable))
    set_contents(e, *variable, v, NULL);
  else
    *variable = v;
}

static value constant(evaluator *e, int index) {
  return pe_constant(e, &e->now.frame->function->constants[index]);
}

static value operand_c(evaluator *e, const bc_instruction *i) {
  return i->k ? constant(e, i->c) : pe_register(e, i->c);
}

/* ---- Closures ---- */

static value upvalue_variable(evaluator *e, int index) {
  value closure = e->now.frame->closure;
  if (closure.kind == V_OBJECT) return pe_object_of(e, closure)->items.at[index];
  closure.kind = V_OUTER;
  closure.id = index;
  return closure;
}

static const char *upvalue_name(const evaluator *e, int index) {
  return e->now.frame->function->upvalues[index].name;
}

static value get_upvalue(evaluator *e, int index) {
  return named(contents(e, upvalue_variable(e, index)), "upvalue", upvalue_name(e, index));
}

static value make_closure(evaluator *e, const bc_function *function) {
  values variables = {0};
  for (const bc_upvalue *u = function->upvalues; u < function->upvalues + function->upvalue_count; u++)
    XPU_PUSH(e->arena, variables,
             u->in_register ? pe_box(e, &e->now.frame->registers.at[u->index])
                            : upvalue_variable(e, u->index));
  return pe_new_object(e, V_OBJECT, (pe_object){.function = function, .items = variables});
}

static void close_registers(evaluator *e, int first) {
  values registers = e->now.frame->registers;
  for (int r = first; r < registers.count; r++) registers.at[r] = contents(e, registers.at[r]);
}

static void refuse_closing(evaluator *e, int reg) {
  if (pe_register(e, reg).kind != V_NIL)
    pe_refuse(e, "a kernel has nothing to close: <close> variables are not supported");
}

/* ---- Lists of values ---- */

/* `count` registers or, if that is negative, those before the open results and then these. */
static values gather(evaluator *e, const bc_instruction *i, int first, int count) {
  values list = {0}, open = e->now.frame->open;
  for (int r = first; r < (count < 0 ? i[-1].a : first + count); r++)
    XPU_PUSH(e->arena, list, pe_register(e, r));
  for (int k = 0; count < 0 && k < open.count; k++) XPU_PUSH(e->arena, list, open.at[k]);
  return list;
}

static void scatter(evaluator *e, int first, int count, values list) {
  e->now.frame->open = list;
  for (int k = 0; k < count; k++) pe_set_register(e, first + k, pe_as_given(e, pe_at(list, k)));
}

static values call(evaluator *e, const bc_instruction *i, int wanted) {
  return pe_call(e, pe_register(e, i->a), gather(e, i, i->a + 1, i->b - 1), wanted);
}

static void set_list(evaluator *e, const bc_instruction *i) {
  values items = gather(e, i, i->a + 1, i->b ? i->b : -1);
  int before = i->c + (i->k ? i[1].ax * 256 : 0);
  for (int k = 0; k < items.count; k++)
    pe_table_set(e, pe_register(e, i->a), pe_integer(e, before + k + 1), items.at[k]);
}

/* ---- Operators ---- */

static value get(evaluator *e, value container, value key) {
  value item = pe_index(e, container, key);
  item.name = item.kind == V_NUMBER && key.kind != V_STRING ? NULL : pe_member_name(e, container.name, key);
  item.role = key.kind != V_STRING                                    ? NULL
              : container.name && strcmp(container.name, "_ENV") == 0 ? "global"
                                                                      : "field";
  return item;
}

/* Indexing nil is a fault, so afterwards the register is known not to be nil. */
static value get_from(evaluator *e, int reg, value key) {
  value container = pe_register(e, reg), item = get(e, container, key);
  if (container.kind == V_UNION && !pe_is_variable(e->now.frame->registers.at[reg]))
    pe_set_register(e, reg, pe_assume_nil(e, container, false));
  return item;
}

static values find_method(evaluator *e, value receiver, value name) {
  return PE_VALUES(e,
                   pe_mixes_classes(e, receiver) ? (value){.kind = V_METHOD, .what = name.what}
                                                 : get(e, receiver, name),
                   receiver);
}

/* Arithmetic is done at the MMBIN after it, which has the operator and operands as they were written. */
static void arithmetic(evaluator *e, const bc_instruction *i) {
  value a = pe_register(e, i->a);
  value b = i->op == OP_MMBIN    ? pe_register(e, i->b)
            : i->op == OP_MMBINK ? constant(e, i->b)
                                 : pe_integer(e, bc_signed_b(i));
  bool flipped = i->op != OP_MMBIN && i->k;
  /* Lua adds the negated constant, so for it -0.0 - 0 is 0.0. */
  bool adds = i[-1].op == OP_ADDI && bc_signed_b(i) == 0 && pe_metatable(e, a).kind == V_NIL;
  pe_set_register(e, i[-1].a,
                  pe_arithmetic(e, adds ? EVENT_ADD : (bc_event)i->c, flipped ? b : a, flipped ? a : b));
}

static value unary(evaluator *e, bc_event event, int reg) {
  return pe_arithmetic(e, event, pe_register(e, reg), pe_register(e, reg));
}

static value concatenate(evaluator *e, const bc_instruction *i) {
  int first = i->a, count = i->b;
  value text = pe_register(e, first + count - 1);
  for (int r = first + count - 2; r >= first && !e->now.dead; r--)
    text = pe_concatenate(e, pe_register(e, r), text);
  return text;
}

/* The value of an instruction that only sets register A, or V_NONE for any other. */
static value evaluate(evaluator *e, const bc_instruction *i) {
  switch (i->op) {
  case OP_MOVE: return pe_register(e, i->b);
  case OP_LOADI: return pe_integer(e, bc_signed_bx(i));
  case OP_LOADF: return pe_scalar(pe_float(e, bc_signed_bx(i)));
  case OP_LOADK: return constant(e, i->bx);
  case OP_LOADKX: return constant(e, i[1].ax);
  case OP_LOADFALSE:
  case OP_LFALSESKIP: return pe_boolean(e, false);
  case OP_LOADTRUE: return pe_boolean(e, true);
  case OP_GETUPVAL: return get_upvalue(e, i->b);
  case OP_GETTABUP: return get(e, get_upvalue(e, i->b), constant(e, i->c));
  case OP_GETTABLE: return get_from(e, i->b, pe_register(e, i->c));
  case OP_GETI: return get_from(e, i->b, pe_integer(e, i->c));
  case OP_GETFIELD: return get_from(e, i->b, constant(e, i->c));
  case OP_NEWTABLE: return pe_new_table(e);
  case OP_UNM: return unary(e, EVENT_UNM, i->b);
  case OP_BNOT: return unary(e, EVENT_BNOT, i->b);
  case OP_NOT: return pe_scalar(pe_op1(e, IR_NOT, pe_is_true(e, pe_register(e, i->b))));
  case OP_LEN: return pe_length(e, pe_register(e, i->b));
  case OP_CONCAT: return concatenate(e, i);
  case OP_CLOSURE: return make_closure(e, e->now.frame->function->children[i->bx]);
  default: return pe_none;
  }
}

void pe_execute(evaluator *e, const bc_instruction *i) {
  pe_frame *frame = e->now.frame;
  value v;
  switch (i->op) {
  case OP_LOADNIL: scatter(e, i->a, i->b + 1, pe_nothing); break;
  case OP_SETUPVAL:
    set_contents(e, upvalue_variable(e, i->b), pe_register(e, i->a), upvalue_name(e, i->b));
    break;
  case OP_SETTABUP: pe_assign_soon(e, get_upvalue(e, i->a), constant(e, i->b), operand_c(e, i)); break;
  case OP_SETTABLE: pe_assign_soon(e, pe_register(e, i->a), pe_register(e, i->b), operand_c(e, i)); break;
  case OP_SETI: pe_assign_soon(e, pe_register(e, i->a), pe_integer(e, i->b), operand_c(e, i)); break;
  case OP_SETFIELD: pe_assign_soon(e, pe_register(e, i->a), constant(e, i->b), operand_c(e, i)); break;
  case OP_SELF: scatter(e, i->a, 2, find_method(e, pe_register(e, i->b), operand_c(e, i))); break;
  case OP_MMBIN:
  case OP_MMBINI:
  case OP_MMBINK: arithmetic(e, i); break;
  case OP_CLOSE: close_registers(e, i->a); break;
  case OP_TBC: refuse_closing(e, i->a); break;
  case OP_TFORPREP: refuse_closing(e, i->a + 3); break;
  case OP_CALL: scatter(e, i->a, i->c - 1, call(e, i, i->c - 1)); break;
  case OP_TAILCALL: pe_return(e, call(e, i, frame->wanted)); break;
  case OP_RETURN: pe_return(e, gather(e, i, i->a, i->b - 1)); break;
  case OP_RETURN0: pe_return(e, pe_nothing); break;
  case OP_RETURN1: pe_return(e, gather(e, i, i->a, 1)); break;
  case OP_TFORCALL:
    scatter(e, i->a + 4, i->c, pe_call(e, pe_register(e, i->a), gather(e, i, i->a + 1, 2), i->c));
    break;
  case OP_SETLIST: set_list(e, i); break;
  case OP_VARARG: scatter(e, i->a, i->c - 1, frame->varargs); break;
  default:
    v = evaluate(e, i);
    if (v.kind != V_NONE) pe_set_register(e, i->a, v);
  }
}

bool pe_only_moves(evaluator *e, const bc_instruction *i) {
  if (i->op >= OP_MMBIN && i->op <= OP_MMBINK)
    return pe_register(e, i->a).kind == V_NUMBER &&
           (i->op != OP_MMBIN || pe_register(e, i->b).kind == V_NUMBER);
  return i->op <= OP_SETUPVAL || (i->op >= OP_SETTABUP && i->op <= OP_SETFIELD) ||
         (i->op >= OP_ADDI && i->op <= OP_SHR);
}

/* ---- Branches ---- */

static value compare(evaluator *e, const bc_instruction *i) {
  value a = pe_register(e, i->op == OP_TESTSET ? i->b : i->a);
  value number = i->c ? pe_scalar(pe_float(e, bc_signed_b(i))) : pe_integer(e, bc_signed_b(i));
  switch (i->op) {
  case OP_EQ: return pe_equal(e, a, pe_register(e, i->b), false);
  case OP_LT: return pe_order(e, EVENT_LT, a, pe_register(e, i->b));
  case OP_LE: return pe_order(e, EVENT_LE, a, pe_register(e, i->b));
  case OP_EQK: return pe_equal(e, a, constant(e, i->b), true);
  case OP_EQI: return pe_equal(e, a, number, true);
  case OP_LTI: return pe_order(e, EVENT_LT, a, number);
  case OP_LEI: return pe_order(e, EVENT_LE, a, number);
  case OP_GTI: return pe_order(e, EVENT_LT, number, a);
  case OP_GEI: return pe_order(e, EVENT_LE, number, a);
  default: return pe_scalar(pe_is_true(e, a));
  }
}

ir_inst *pe_test(evaluator *e, const bc_instruction *i) {
  if (i->op == OP_FORPREP) return pe_for_prepare(e, i->a);
  if (i->op == OP_FORLOOP) return pe_for_repeat(e, i->a);
  if (i->op == OP_TFORLOOP) return pe_op1(e, IR_NOT, pe_is_nil(e, pe_register(e, i->a + 4)));
  ir_inst *holds = compare(e, i).inst;
  return i->k || e->now.dead ? holds : pe_op1(e, IR_NOT, holds);
}

void pe_take(evaluator *e, const bc_instruction *i, bool jumps) {
  bool holds = jumps == i->k;
  int tested = i->op == OP_TESTSET ? i->b : i->op == OP_TFORLOOP ? i->a + 4 : i->a;
  value v = pe_register(e, tested), narrowed = v;
  if (i->op == OP_TEST || i->op == OP_TESTSET) narrowed = pe_assume_true(e, v, holds);
  if (i->op == OP_EQK && constant(e, i->b).kind == V_NIL) narrowed = pe_assume_nil(e, v, holds);
  if (i->op == OP_TFORLOOP) narrowed = pe_assume_nil(e, v, !jumps);
  if (v.kind == V_UNION) pe_set_register(e, tested, narrowed);
  if (narrowed.kind == V_BOOLEAN && i->op == OP_TESTSET) narrowed = pe_boolean(e, holds);
  if (jumps && i->op == OP_TESTSET) pe_set_register(e, i->a, narrowed);
  if (jumps && i->op == OP_TFORLOOP) pe_set_register(e, i->a + 2, narrowed);
}
