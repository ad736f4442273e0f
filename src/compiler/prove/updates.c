/* Recognises updates such as `h[k] = h[k] + w`, however they are spelt, by following a load forwards.
 *
 * A carrier is the loaded value combined with others by one kind of update. If carriers go nowhere but into
 * each other and back to the same place, then with the kind's identity in place of the load, each store
 * holds just what has to be accumulated. */
#include "compiler/prove/study.h"

#include <math.h>
#include <string.h>

/* FLOOR, TO_INT, LT and SELECT compare a float with an integer. */
enum { CONTEST_STEPS = 4 };

typedef struct mark {
  int carries, picks; /* the attempt in which it is a carrier; in which it picks an extreme */
} mark;

typedef struct tracer {
  prove_study *study;
  ir_kernel *original;
  xpu_arena *arena;
  mark *marks;
  int attempt;
  const ir_inst *load;   /* the first of the update's */
  bool integers, floats; /* are among what those load */
  ir_list carriers;
  ir_list for_integers; /* conversions and their checks, which are fair only where an integer was loaded */
  prove_update update;
  bool has_kind;
  bool takes_nan; /* a rival wins if it or the carrier is NaN */
  bool toggles;   /* a negated boolean is a carrier, and no condition */
  /* Of the array's updates: one that has a kind, and those that store back what they read, and suit any. */
  const prove_update *model;
  XPU_LIST(prove_update *) neutral;
} tracer;

/* A condition that compares a carrier with a rival. The rival is the greater if the condition is
 * `greater_when`. In a conjunction with something else, only one outcome tells. A boolean carrier is its own
 * condition, and any value is its rival: `b and x` is the lesser of the two. */
typedef struct contest {
  const ir_inst *carrier, *rival;
  bool greater_when, tells[2];
  bool if_nan; /* the condition, then */
} contest;

static prove_place *place_of(const tracer *t, const ir_inst *inst) { return prove_place_of(t->study, inst); }

static bool carries(const tracer *t, const ir_inst *inst) { return t->marks[inst->id].carries == t->attempt; }

static bool agree_on(tracer *t, ir_update kind) {
  if (t->has_kind && t->update.kind != kind) return false;
  t->update.kind = kind;
  return t->has_kind = true;
}

/* Each branch converts a float index for itself. */
static const ir_inst *as_written(const ir_inst *index) {
  return index->op == IR_TO_INT ? index->args.at[0] : index;
}

static bool has_same_indices(const tracer *t, const ir_inst *inst) {
  for (int k = 0; k < t->load->args.count; k++)
    if (k == inst->args.count || as_written(inst->args.at[k]) != as_written(t->load->args.at[k]))
      return false;
  return !place_of(t, inst)->update && place_of(t, inst)->team_loop == place_of(t, t->load)->team_loop &&
         place_of(t, inst)->loop == place_of(t, t->load)->loop;
}

/* Whether an access that no update has claimed is to a load's place, in the same pass of the same loop. */
static bool is_same_place(const tracer *t, const ir_inst *inst) {
  for (int k = 0; k < t->update.loads.count; k++)
    if (inst->access == t->update.loads.at[k]->access) return has_same_indices(t, inst);
  return false;
}

static bool stores_back(const tracer *t, const ir_inst *inst) {
  return inst->op == IR_STORE && is_same_place(t, inst);
}

/* Whether it checks that an integer turns into a float exactly. A launch may pass that where a loop would
 * not, and then gives what Lua gives. */
static bool checks_exactness(const ir_inst *inst) {
  return inst->op == IR_CHECK_RANGE && inst->args.at[1]->op == IR_CONST && inst->args.at[2]->op == IR_CONST &&
         inst->args.at[1]->integer == -(INT64_C(1) << 53) && inst->args.at[2]->integer == INT64_C(1) << 53;
}

/* Whether a SELECT serves only to check that an integer, if it wins, converts exactly. */
static bool checks_winner(const tracer *t, const ir_inst *inst) {
  ir_list users = place_of(t, inst)->users;
  return inst->op == IR_SELECT && users.count == 1 && checks_exactness(users.at[0]);
}

static bool passes_on(const tracer *t, const ir_inst *user) {
  switch (user->op) {
  case IR_ADD:
  case IR_SUB:
  case IR_MIN:
  case IR_MAX:
  case IR_AND:
  case IR_OR:
  case IR_XOR:
  case IR_ROUND_F32:
  case IR_TO_FLOAT: return true;
  case IR_SELECT: return !checks_winner(t, user);
  case IR_TO_INT: return t->integers;
  case IR_MATH: return user->integer == IR_MATH_fma;
  case IR_NOT:
  case IR_EQ: return t->toggles;
  default: return false;
  }
}

static void note_carrier(tracer *t, ir_inst *inst) {
  if (carries(t, inst)) return;
  t->marks[inst->id].carries = t->attempt;
  XPU_PUSH(t->arena, t->carriers, inst);
}

/* Adds a carrier and all that are made from it. */
static void add_carrier(tracer *t, ir_inst *inst) {
  int c = t->carriers.count;
  for (note_carrier(t, inst); c < t->carriers.count; c++) {
    const ir_inst *carrier = t->carriers.at[c];
    ir_list users = place_of(t, carrier)->users;
    for (int u = 0; u < users.count; u++) {
      ir_inst *user = users.at[u];
      if (passes_on(t, user)) note_carrier(t, user);
      if (user->op != IR_JUMP && user->op != IR_LOOP) continue;
      ir_list phis = user->op == IR_JUMP ? user->target->phis : user->phis;
      for (int k = 0; k < phis.count; k++)
        if (user->args.at[k] == carrier) note_carrier(t, phis.at[k]);
    }
  }
}

/* Conversions to floats keep the order of numbers, so a contest may ignore them. */
static ir_inst *unconverted(const ir_inst *value) {
  while (value->op == IR_TO_FLOAT || value->op == IR_ROUND_F32) value = value->args.at[0];
  return (ir_inst *)value;
}

/* However a float is rounded, it does not pass an integer. */
static bool is_rounded(const ir_inst *integer, const ir_inst *number) {
  const ir_inst *whole = integer->op == IR_TO_INT ? integer->args.at[0] : NULL;
  return whole && (whole == number ||
                   ((whole->op == IR_FLOOR || whole->op == IR_CEIL) && whole->args.at[0] == number));
}

static bool is_pick(contest c, const ir_inst *taken, const ir_inst *kept) {
  if (!c.rival)
    return kept == c.carrier || (kept->op == IR_CONST && kept->type == IR_BOOL && c.tells[0] && c.tells[1]);
  return (unconverted(taken) == unconverted(c.rival) ||
          (kept->type == IR_INT && is_rounded(taken, c.rival))) &&
         unconverted(kept) == unconverted(c.carrier);
}

/* Whether `inst` leaves as `exit` does, though perhaps with the rival where that has the carrier. */
static bool leaves_like(tracer *t, const ir_inst *inst, const ir_inst *exit, contest c) {
  if (inst->op != exit->op || inst->target != exit->target) return false;
  for (int k = 0; k < exit->args.count; k++) {
    if (inst->args.at[k] == exit->args.at[k]) continue;
    if (exit->op != IR_JUMP || !is_pick(c, inst->args.at[k], exit->args.at[k])) return false;
    t->marks[inst->id].picks = t->attempt;
    add_carrier(t, exit->target->phis.at[k]);
  }
  return true;
}

/* Whether `inst` is a step in storing a rival that is a float as an integer. If so, it is noted. */
static bool converts_rival(tracer *t, ir_inst *inst, contest c) {
  if (!t->integers || !c.rival || !ir_is_float(c.rival->type)) return false;
  const ir_inst *value = inst->args.at[inst->op == IR_CHECK_RANGE ? 0 : inst->args.count - 1];
  if (value->op == IR_FLOOR || value->op == IR_CEIL) value = value == c.rival ? value : value->args.at[0];
  if (inst->op == IR_CHECK ? value != c.rival : !is_rounded(value, c.rival)) return false;
  XPU_PUSH(t->arena, t->for_integers, inst);
  return true;
}

/* Whether it checks the bounds of an array that was loaded from, as a store does where that is one of
 * several. */
static bool checks_index_again(const tracer *t, const ir_inst *check) {
  if (check->op != IR_CHECK_RANGE || check->args.at[1]->op != IR_PARAM) return false;
  for (int k = 0; k < t->update.loads.count; k++) {
    const ir_array *array = &t->study->kernel->arrays.at[t->update.loads.at[k]->access->array];
    const int64_t within = check->args.at[1]->integer - array->offset;
    if (!array->shared && within > 0 && within <= array->rank * (int64_t)sizeof(xpu_dim)) return true;
  }
  return false;
}

/* Whether the code from `inst` on does no more than work out the rival and store or send it, perhaps under
 * further conditions. */
static bool only_takes(tracer *t, ir_inst *inst, const ir_inst *branch, const ir_inst *exit, contest c) {
  for (; inst && !ir_is(inst, IR_ENDS); inst = inst->next) {
    if (inst->op == IR_IF || inst->op == IR_BLOCK) {
      if (!only_takes(t, inst->body.first, branch, exit, c)) return false;
    } else if (stores_back(t, inst) &&
               (is_pick(c, inst->args.at[inst->args.count - 1], c.carrier) || converts_rival(t, inst, c))) {
      XPU_PUSH(t->arena, t->update.stores, inst);
    } else if (inst->op == IR_CHECK_RANGE || inst->op == IR_CHECK) {
      if (!converts_rival(t, inst, c) && !is_pick(c, inst->args.at[0], c.carrier) &&
          !checks_index_again(t, inst))
        return false;
    } else if (!ir_is(inst, IR_PURE | IR_READS)) {
      return false;
    }
  }
  bool stays =
      !inst || (inst->op == IR_JUMP && place_of(t, inst->target)->position > place_of(t, branch)->position);
  return stays || leaves_like(t, inst, exit, c);
}

/* Whether a SELECT or an IF takes the rival when its condition is `outcome`, and else keeps the carrier. */
static bool takes_rival(tracer *t, ir_inst *user, contest c, bool outcome) {
  ir_update kind = outcome == c.greater_when ? (c.rival ? IR_UPDATE_MAX : IR_UPDATE_OR)
                                             : (c.rival ? IR_UPDATE_MIN : IR_UPDATE_AND);
  if (!c.tells[outcome]) return false;
  if (user->op == IR_SELECT) {
    const ir_inst *kept = user->args.at[1 + outcome];
    if (kept->op == IR_CONST || !is_pick(c, user->args.at[2 - outcome], kept)) return false;
    t->marks[user->id].picks = t->attempt;
  } else {
    ir_inst *sides[] = {user->next, user->body.first}, *exit = sides[!outcome];
    while (exit && (ir_is(exit, IR_PURE) || checks_exactness(exit))) exit = exit->next;
    if (!exit || (exit->op != IR_JUMP && exit->op != IR_RETURN) ||
        !only_takes(t, sides[outcome], user, exit, c))
      return false;
  }
  t->takes_nan |= c.rival && outcome == c.if_nan;
  return agree_on(t, kind);
}

static bool only_picks_extreme(tracer *t, const ir_inst *condition, contest c);

static bool picks_extreme(tracer *t, const ir_inst *condition, ir_inst *user, contest c) {
  if (user->op == IR_SELECT || user->op == IR_IF)
    return user->args.at[0] == condition && ((c.rival && checks_winner(t, user)) ||
                                             takes_rival(t, user, c, true) || takes_rival(t, user, c, false));
  if (user->op == IR_NOT)
    c = (contest){c.carrier, c.rival, !c.greater_when, {c.tells[1], c.tells[0]}, !c.if_nan};
  else if (user->op == IR_AND || user->op == IR_OR)
    c.tells[user->op == IR_OR] = false;
  else
    return false;
  return only_picks_extreme(t, user, c);
}

static bool only_picks_extreme(tracer *t, const ir_inst *condition, contest c) {
  ir_list users = place_of(t, condition)->users;
  for (int u = 0; u < users.count; u++)
    if (!picks_extreme(t, condition, users.at[u], c)) return false;
  return true;
}

static bool checks_element_range(const ir_inst *check, const ir_access *access) {
  const xpu_type *type = &xpu_scalars[access->kind];
  const ir_inst *least = check->args.at[1], *greatest = check->args.at[2];
  return least->op == IR_CONST && greatest->op == IR_CONST && least->type == IR_INT &&
         least->integer == type->least && greatest->integer == type->greatest;
}

/* The edge of the integers, with which a float is compared before it is converted. */
static bool is_huge(const ir_inst *inst) {
  return inst && inst->op == IR_CONST && fabs(inst->number) == 0x1p63;
}

static bool is_order(const ir_inst *inst) { return inst->op == IR_LT || inst->op == IR_LE; }

/* The float that a SELECT compares with an integer as front/compare.c does, by rounding it if it fits. */
static const ir_inst *rounded_rival(const ir_inst *select, bool integer_first) {
  const ir_inst *fits = select->args.at[0], *order = select->args.at[1], *sign = select->args.at[2];
  const ir_inst *x = sign->args.at[integer_first], *zero = sign->args.at[!integer_first],
                *limit = order->args.at[integer_first];
  if (fits->op != IR_AND || order->op != sign->op || zero->op != IR_CONST || zero->number != 0 ||
      !is_rounded(limit, x))
    return NULL;
  for (int k = 0; k < 2; k++) {
    const ir_inst *edge = fits->args.at[k];
    const bool is_upper = edge->op == IR_LT;
    if (!is_order(edge) || edge->args.at[!is_upper] != x || !is_huge(edge->args.at[is_upper]) ||
        (edge->args.at[is_upper]->number > 0) != is_upper)
      return NULL;
  }
  return limit->args.at[0]->op == ((order->op == IR_LT) == integer_first ? IR_CEIL : IR_FLOOR) ||
                 (limit->args.at[0] == x && (x->op == IR_FLOOR || x->op == IR_CEIL))
             ? x
             : NULL;
}

/* The contest that an instruction holds with a carrier; it has no rival if there is none. A float is compared
 * with an integer by a SELECT, of two comparisons that differ on ties or of one after rounding the float. */
static contest contest_in(const ir_inst *inst, const ir_inst *carrier) {
  const ir_inst *order = inst->op == IR_SELECT ? inst->args.at[1] : inst,
                *plain = inst->op == IR_SELECT ? inst->args.at[2] : inst;
  if (!is_order(order) || !is_order(plain)) return (contest){0};
  bool first = order->args.at[0] == carrier;
  if (order != plain && carrier->type == IR_INT && order->args.at[!first] == carrier &&
      ir_is_float(plain->args.at[0]->type))
    return (contest){carrier, rounded_rival(inst, first), first, {true, true}, false};
  first = plain->args.at[0] == carrier;
  const ir_inst *own = order->args.at[!first], *rival = order->args.at[first];
  bool direct = own == carrier && rival == plain->args.at[first];
  bool rounded = own->op == IR_TO_INT &&
                 (own->args.at[0]->op == IR_FLOOR || own->args.at[0]->op == IR_CEIL) &&
                 own->args.at[0]->args.at[0] == carrier && plain->args.at[first]->op == IR_CONST;
  if (plain->args.at[!first] != carrier || !(direct || rounded)) return (contest){0};
  return (contest){carrier, rival, first, {true, true}, false};
}

/* Whether all that is made from `inst`, within a few steps, is a contest that picks an extreme. */
static bool only_contests(tracer *t, const ir_inst *inst, const ir_inst *carrier, int steps) {
  if (steps == 0 || !ir_is(inst, IR_PURE)) return false;
  ir_list users = place_of(t, inst)->users;
  contest c = contest_in(inst, carrier);
  bool is_part =
      users.count > 0 && users.at[0]->type == IR_BOOL && (users.at[0]->op == IR_SELECT || is_huge(c.rival));
  if (c.rival && !is_part) return !carries(t, c.rival) && only_picks_extreme(t, inst, c);
  for (int u = 0; u < users.count; u++)
    if (!only_contests(t, users.at[u], carrier, steps - 1)) return false;
  return true;
}

static bool only_checked(const tracer *t, const ir_inst *inst) {
  if (inst->op == IR_CHECK) return true;
  ir_list users = place_of(t, inst)->users;
  for (int u = 0; u < users.count; u++) {
    ir_op op = users.at[u]->op;
    if ((op != IR_NOT && op != IR_AND && op != IR_OR && op != IR_CHECK) || !only_checked(t, users.at[u]))
      return false;
  }
  return true;
}

/* Whether `user` is part of a check that a sum with an integer element is an integer again. That can be asked
 * of the amount alone. */
static bool checks_amount(const tracer *t, const ir_inst *carrier, const ir_inst *user) {
  ir_inst *const *args = user->args.at;
  if (!t->integers || carrier->type == IR_INT) return false;
  ir_list users = place_of(t, user)->users;
  switch (user->op) {
  case IR_FLOOR:
    return users.count == 1 && users.at[0]->op == IR_EQ && checks_amount(t, carrier, users.at[0]);
  case IR_EQ:
    return args[0]->op == IR_FLOOR && args[0]->args.at[0] == carrier && args[1] == carrier &&
           only_checked(t, user);
  case IR_LT:
  case IR_LE: return (is_huge(args[0]) || is_huge(args[1])) && only_checked(t, user);
  default: return user->op == IR_CHECK;
  }
}

static bool is_fair_use(tracer *t, const ir_inst *carrier, ir_inst *user) {
  switch (user->op) {
  case IR_STORE: XPU_PUSH(t->arena, t->update.stores, user); return stores_back(t, user);
  case IR_CHECK_RANGE:
    if (checks_exactness(user)) return true;
    XPU_PUSH(t->arena, t->update.overflow_checks, user);
    for (int k = 0; k < t->update.loads.count; k++)
      if (checks_element_range(user, t->update.loads.at[k]->access)) return true;
    return false;
  case IR_SELECT: return user->args.at[0] != carrier;
  case IR_JUMP:
  case IR_LOOP: return true;
  case IR_MATH: return passes_on(t, user) && user->args.at[0] != carrier && user->args.at[1] != carrier;
  default:
    if (carrier->type == IR_BOOL && !passes_on(t, user))
      return picks_extreme(t, carrier, user, (contest){carrier, NULL, false, {true, true}, false});
    if (user->op == IR_EQ && user->args.at[0] == user->args.at[1]) return only_checked(t, user); /* for NaN */
    if (checks_amount(t, carrier, user) || (user->op == IR_TO_INT && passes_on(t, user))) {
      XPU_PUSH(t->arena, t->for_integers, user);
      return true;
    }
    return passes_on(t, user) || only_contests(t, user, carrier, CONTEST_STEPS);
  }
}

/* Whatever a boolean was, `false` is it `and` false, and `true` is it `or` true. */
static bool stands_for_carrier(tracer *t, const ir_inst *inst) {
  return carries(t, inst) || (inst->op == IR_CONST && inst->type == IR_BOOL &&
                              agree_on(t, inst->integer ? IR_UPDATE_OR : IR_UPDATE_AND));
}

static bool all_senders_carry(tracer *t, const ir_inst *phi) {
  const ir_inst *construct = phi->target;
  ir_list jumps = place_of(t, construct)->jumps;
  for (int k = 0; k < jumps.count; k++)
    if (t->marks[jumps.at[k]->id].picks != t->attempt &&
        !stands_for_carrier(t, jumps.at[k]->args.at[phi->integer]))
      return false;
  return construct->op == IR_BLOCK || carries(t, construct->args.at[phi->integer]);
}

/* Whether a carrier holds the loaded value exactly once, on every path. */
static bool is_well_made(tracer *t, const ir_inst *carrier) {
  static const ir_update kinds[IR_OP_COUNT] = {
      [IR_ADD] = IR_UPDATE_ADD, [IR_SUB] = IR_UPDATE_ADD, [IR_MIN] = IR_UPDATE_MIN, [IR_MAX] = IR_UPDATE_MAX,
      [IR_AND] = IR_UPDATE_AND, [IR_OR] = IR_UPDATE_OR,   [IR_XOR] = IR_UPDATE_XOR, [IR_EQ] = IR_UPDATE_XOR};
  ir_inst *const *args = carrier->args.at;
  if (carrier->op == IR_NOT || carrier->op == IR_MATH)
    return agree_on(t, carrier->op == IR_NOT ? IR_UPDATE_XOR : IR_UPDATE_ADD);
  if (carrier->op == IR_LOAD || carrier->args.count == 1) return true;
  if (carrier->op == IR_PHI) return all_senders_carry(t, carrier);
  if (carrier->op == IR_SELECT)
    return t->marks[carrier->id].picks == t->attempt || (carries(t, args[1]) && carries(t, args[2]));
  bool in_second = carries(t, args[1]);
  t->takes_nan |= in_second && (carrier->op == IR_MIN || carrier->op == IR_MAX);
  return carries(t, args[0]) != in_second && !(in_second && carrier->op == IR_SUB) &&
         agree_on(t, kinds[carrier->op]);
}

static bool follow(tracer *t, ir_list loads, bool toggles) {
  t->attempt++;
  t->toggles = toggles;
  t->update = (prove_update){.loads = loads};
  t->carriers.count = t->for_integers.count = 0;
  t->has_kind = t->takes_nan = t->integers = t->floats = false;
  for (int k = 0; k < loads.count; k++) {
    t->integers |= loads.at[k]->type == IR_INT;
    t->floats |= ir_is_float(loads.at[k]->type);
  }
  for (int k = 0; k < loads.count; k++) add_carrier(t, loads.at[k]);
  for (int c = 0; c < t->carriers.count; c++) {
    ir_list users = place_of(t, t->carriers.at[c])->users;
    for (int u = 0; u < users.count; u++)
      if (!is_fair_use(t, t->carriers.at[c], users.at[u])) return false;
  }
  for (int c = 0; c < t->carriers.count; c++)
    if (!is_well_made(t, t->carriers.at[c])) return false;
  if (!t->has_kind) t->update.kind = t->load->type == IR_BOOL ? IR_UPDATE_OR : IR_UPDATE_ADD;
  return t->update.stores.count > 0 && !(t->floats && t->update.kind > IR_UPDATE_MAX);
}

static bool is_update(tracer *t, ir_list loads) {
  return follow(t, loads, false) || (t->load->type == IR_BOOL && follow(t, loads, true));
}

static void watch_for_nan(const tracer *t, prove_update *update) {
  for (int c = 0; c < t->carriers.count; c++) {
    const ir_inst *carrier = t->carriers.at[c];
    if ((carrier->op == IR_ADD || carrier->op == IR_SUB || carrier->op == IR_MATH) && carrier->site->id)
      update->nan_trap = carrier->site;
    if (carrier->op == IR_PHI && carrier->target->op == IR_LOOP) place_of(t, carrier)->carries = update;
  }
  if (!t->takes_nan) return;
  const bool least = update->kind == IR_UPDATE_MIN;
  const char *message = xpu_arena_format(
      t->arena,
      "a NaN makes this update of '%s' depend on the order of the iterations; write math.%s(old, new), which "
      "skips a new NaN, and start from %smath.huge",
      t->load->access->name, least ? "min" : "max", least ? "" : "-");
  update->nan_refusal = ir_message(t->original, update->stores.at[0]->site, message, 0, NULL);
}

static void keep_apart(tracer *t, ir_inst *load, ir_inst *other) {
  XPU_PUSH(t->arena, t->update.apart, load);
  XPU_PUSH(t->arena, t->update.apart, other);
}

/* Each store must go to the array and field that its value was loaded from, and be checked for that type. */
static void list_apart(tracer *t, ir_inst *load) {
  const ir_list stores = t->update.stores, checks = t->update.overflow_checks;
  for (int k = 0; k < stores.count; k++)
    if (stores.at[k]->access != load->access) keep_apart(t, load, stores.at[k]);
  for (int k = 0; k < checks.count; k++)
    if (!checks_element_range(checks.at[k], load->access)) keep_apart(t, load, checks.at[k]);
  for (int k = 0; k < t->for_integers.count && load->type != IR_INT; k++)
    keep_apart(t, load, t->for_integers.at[k]);
}

static void record_update(tracer *t) {
  for (int k = 0; k < t->update.loads.count; k++) list_apart(t, t->update.loads.at[k]);
  t->update.meets_floats = t->for_integers.count > 0;
  for (int c = 0; c < t->carriers.count; c++) t->update.meets_floats |= ir_is_float(t->carriers.at[c]->type);
  prove_list_writes_between(t->study, &t->update);
  prove_update *update = XPU_COPY(t->arena, &t->update, 1);
  update->number = t->study->updates.count;
  XPU_PUSH(t->arena, t->study->updates, update);
  /* Only a sum can overflow where its operand does not, so the other kinds keep their checks. */
  if (update->kind != IR_UPDATE_ADD) update->overflow_checks.count = 0;
  if (t->floats) watch_for_nan(t, update);
  if (t->has_kind)
    t->model = update;
  else if (!update->overflow_checks.count && !(t->integers && t->floats))
    XPU_PUSH(t->arena, t->neutral, update);
  for (int k = 0; k < update->overflow_checks.count; k++)
    place_of(t, update->overflow_checks.at[k])->provisional = true;
  for (int k = 0; k < update->loads.count; k++) place_of(t, update->loads.at[k])->update = update;
  for (int k = 0; k < update->stores.count; k++) place_of(t, update->stores.at[k])->update = update;
}

static const ir_inst *sole_user(const tracer *t, const ir_inst *inst, ir_op op) {
  const ir_list users = place_of(t, inst)->users;
  const bool is_checked = users.count == 2 && checks_exactness(users.at[1]);
  return users.count == 1 + is_checked && users.at[0]->op == op ? users.at[0] : NULL;
}

/* The loads that meet this one in a phi, as those of `(c and a or b)[k]` do, or none. */
static ir_list find_alternatives(const tracer *t) {
  const ir_inst *widened = sole_user(t, t->load, IR_TO_FLOAT),
                *jump = sole_user(t, widened ? widened : t->load, IR_JUMP);
  ir_list loads = {0};
  if (!jump) return loads;
  int position = 0;
  while (unconverted(jump->args.at[position]) != t->load) position++;
  ir_list jumps = place_of(t, jump->target)->jumps;
  for (int k = 0; k < jumps.count; k++) {
    ir_inst *other = unconverted(jumps.at[k]->args.at[position]);
    if (other->op != IR_LOAD || other->args.count != t->load->args.count || !has_same_indices(t, other) ||
        place_of(t, other)->position < place_of(t, t->load)->position)
      return (ir_list){0};
    XPU_PUSH(t->arena, loads, other);
  }
  return loads;
}

/* Tries a load alone, then with those that read its place before it is stored, as branches may, and then with
 * its alternatives. */
static void trace(tracer *t, ir_list touches, int first) {
  t->load = touches.at[first];
  ir_list alone = t->update.loads = (ir_list){&touches.at[first], 1, 1}, loads = {0};
  int k = first;
  for (; k < touches.count && !stores_back(t, touches.at[k]); k++)
    if (touches.at[k]->op == IR_LOAD && is_same_place(t, touches.at[k]))
      XPU_PUSH(t->arena, loads, touches.at[k]);
  if (k == touches.count) return;
  bool found = is_update(t, alone) || (loads.count > 1 && is_update(t, loads));
  if (!found) loads = find_alternatives(t);
  if (found || (loads.count > 1 && is_update(t, loads))) record_update(t);
}

static void find_sum_check(const tracer *t, const ir_inst *atomic) {
  const ir_inst *sum = atomic->integer == IR_UPDATE_ADD ? sole_user(t, atomic, IR_ADD) : NULL;
  if (!sum || sum->args.at[sum->args.at[0] == atomic] != atomic->args.at[atomic->args.count - 1]) return;
  const ir_inst *check = sole_user(t, sum, IR_CHECK_RANGE);
  if (!check || !checks_element_range(check, atomic->access)) return;
  place_of(t, atomic)->sum_check = check;
  place_of(t, check)->provisional = true;
}

bool prove_keeps_load(const prove_study *study, const ir_inst *load, const bool *exclusive) {
  const prove_update *update = prove_place_of(study, load)->update;
  if (load->type != IR_INT || !update->meets_floats ||
      (update->kind != IR_UPDATE_MIN && update->kind != IR_UPDATE_MAX))
    return false;
  for (int k = 0; k < study->writes.count; k++) {
    const ir_inst *write = study->writes.at[k];
    if (write->op == IR_ATOMIC && write->integer != update->kind &&
        (write->access->array == load->access->array ? ir_fields_overlap(write->access, load->access)
                                                     : !exclusive[load->access->array]))
      return false;
  }
  return true;
}

void prove_find_updates(prove_study *study, ir_kernel *original) {
  const ir_kernel *kernel = study->kernel;
  tracer t = {study, original, kernel->arena, .marks = XPU_NEW(kernel->arena, mark, kernel->inst_count)};
  for (int a = 0; a < kernel->arrays.count; a++) {
    ir_list touches = study->touches[a];
    for (int k = 0; k < touches.count && kernel->arrays.at[a].written; k++)
      if (touches.at[k]->op == IR_LOAD && !place_of(&t, touches.at[k])->update) trace(&t, touches, k);
    for (int k = 0; k < t.neutral.count && t.model; k++)
      if (t.neutral.at[k]->loads.at[0]->type == t.model->loads.at[0]->type)
        t.neutral.at[k]->kind = t.model->kind;
    t.model = NULL, t.neutral.count = 0;
  }
  for (int k = 0; k < study->writes.count; k++)
    if (study->writes.at[k]->op == IR_ATOMIC) find_sum_check(&t, study->writes.at[k]);
}
