/* Puts a capture's questions to a launch's live values: checks that each answer is of a known class, and
 * copies the numbers into the argument block. This is most of the cost of a small launch. */
#include "lua/gather.h"
#include "lua/split.h"

/* Of stack slots that one level of the walk takes, with room for what it calls and for what follows it. */
enum { STACK_PER_LEVEL = 8 + LUA_MINSTACK };
/* Answers are left on the stack, since popping one costs as much as checking it. Those about the elements of
 * a list go once there are so many. */
enum { MOST_LEFT = 32 };

void xpu_grow_stack(xpu_call *call, int top, int slots) {
  luaL_checkstack(call->L, slots + MOST_LEFT, "the kernel captures too many values");
  call->stack_room = top + slots + MOST_LEFT;
}

static XPU_OUTLINED void enlarge_buffer(xpu_call *call, size_t before, size_t used, size_t size) {
  const size_t capacity = 2 * used + size;
  char *larger = lua_newuserdatauv(call->L, capacity, 0);
  memcpy(larger, call->buffer, used < call->capacity ? used : call->capacity);
  lua_replace(call->L, call->base + XPU_AT_BUFFER);
  call->buffer = larger;
  call->block = larger + before;
  call->capacity = capacity;
}

/* Adds zeroed bytes to the block and returns where they start. The block may move. */
static inline size_t extend(xpu_call *call, size_t size) {
  const size_t before = (size_t)(call->block - call->buffer), start = call->size;
  if (before + start + size > call->capacity) enlarge_buffer(call, before, before + start, size);
  call->size += size;
  memset(call->block + start, 0, size);
  return start;
}

static xpu_slot *slot_at(const xpu_call *call, size_t record, int64_t offset) {
  return (xpu_slot *)(call->block + record + offset);
}

static bool has_keys(const xpu_call *call, int index, const xpu_samples *keys) {
  lua_State *L = call->L;
  int seen = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    xpu_sample key;
    xpu_sample_value(call, -2, lua_type(L, -2), &key);
    if (seen == keys->count || !xpu_same_key(&key, &keys->at[seen++])) return false;
  }
  return seen == keys->count;
}

static int ask_all(xpu_call *call, int index, int top, const xpu_questions *questions, size_t record);

static const xpu_case *find_case(xpu_call *call, const xpu_question *q, xpu_sample *answer, size_t record) {
  for (int k = 0; k < q->cases.count; k++) {
    const xpu_case *c = q->cases.at[k];
    if (c->float_seen >= 0 && answer->sort == XPU_IS_INTEGER) {
      xpu_int n = answer->scalar.i;
      *answer = (xpu_sample){.sort = XPU_IS_FLOAT, .scalar.f = (double)n};
      if (answer->scalar.f >= 0x1p63 || (xpu_int)answer->scalar.f != n)
        xpu_raisef(call->L,
                   "a captured list holds floats and the integer %lld, which is too large for a float; keep "
                   "it to one type",
                   n);
    } else if (!xpu_same_class(answer, &c->like)) {
      continue;
    } else if (c->float_seen >= 0) {
      slot_at(call, 0, c->float_seen)->i = 1;
    }
    if (q->cases.count > 1) slot_at(call, record, q->tag)->i = k;
    return c;
  }
  return NULL;
}

/* The table at XPU_AT_KEPT holds the value on top of the stack under `key`, and pops it. */
static void keep(const xpu_call *call, int key) {
  lua_State *L = call->L;
  if (lua_isnil(L, call->base + XPU_AT_KEPT)) {
    lua_newtable(L);
    lua_replace(L, call->base + XPU_AT_KEPT);
  }
  lua_rawseti(L, call->base + XPU_AT_KEPT, key);
}

static xpu_array *view_record(const xpu_call *call, const xpu_case *c) {
  const xpu_record *record = xpu_to_record(call->L, -1);
  xpu_array *view = lua_newuserdatauv(call->L, sizeof *view, 0);
  *view = (xpu_array){.memory = record->memory,
                      .device = record->memory->device,
                      .type = record->type,
                      .offset = record->offset,
                      .rank = 1,
                      .dims = {{1, 1, (xpu_int)record->type->size}}};
  keep(call, -c->array);
  return view;
}

static inline void take_array(xpu_call *call, const xpu_case *c, xpu_array *array, int index) {
  if (call->anchors) lua_copy(call->L, index, call->anchors + c->array);
  xpu_dim *dims = (xpu_dim *)(slot_at(call, 0, c->offset) + 1);
  if (array->split) {
    xpu_split_array *split = (xpu_split_array *)array;
    *(ir_split *)(dims + array->rank) =
        (ir_split){split->whole.dims->extent, array->dims->lower, xpu_upper_bound(array->dims)};
    if (call->request.share) array = &split->held;
  }
  xpu_captured_arrays(call)[c->array] = array;
  for (int k = 0; k < array->rank; k++) dims[k] = array->dims[k];
  if (c->memory >= 0) slot_at(call, 0, c->memory)->i = (xpu_int)(uintptr_t)array->memory;
  call->arrays_found++;
}

static void take_range(const xpu_call *call, xpu_slot *slots) {
  xpu_axis axis = xpu_to_range(call->L, -1)->axis;
  slots[0].i = axis.first;
  slots[1].i = xpu_last_index(axis);
  slots[2].i = axis.step;
}

/* XPU_AT_NODES has, for each graph, a table that lists the nodes reached so far and maps each to its record.
 * Returns the record of the table at `index`. */
static xpu_int reach_node(xpu_call *call, const xpu_question *graph, int index) {
  lua_State *L = call->L;
  const void *address = lua_topointer(L, index);
  lua_rawgetp(L, call->base + XPU_AT_NODES, graph);
  const bool is_known = lua_rawgetp(L, -1, address) != LUA_TNIL;
  const xpu_int record = is_known ? lua_tointeger(L, -1) : (xpu_int)extend(call, (size_t)graph->record_size);
  lua_pop(L, 1);
  if (!is_known) {
    lua_pushinteger(L, record);
    lua_rawsetp(L, -2, address);
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  }
  lua_pop(L, 1);
  return record;
}

/* For the answer on top of the stack. Returns its case, or NULL if it does not fit. `record` becomes that of
 * further questions, or NO_MORE. */
static const size_t NO_MORE = SIZE_MAX;
static const xpu_case *take_alone(xpu_call *call, const xpu_question *q, int top, size_t *record) {
  lua_State *L = call->L;
  const int type = lua_type(L, -1);
  xpu_sample answer;
  xpu_sample_value(call, -1, type, &answer);
  if (q->by_metatable && type == LUA_TTABLE && lua_getmetatable(L, -1)) {
    answer.detail[0] = (uintptr_t)lua_topointer(L, -1);
    lua_pop(L, 1);
  }
  const xpu_case *c = find_case(call, q, &answer, *record);
  if (!c) return NULL;
  if (c->graph) answer.scalar.i = reach_node(call, c->graph, top);
  if (c->uniform) {
    const xpu_int met = slot_at(call, 0, c->identity)->i;
    *record = met ? NO_MORE : 0;
    if (met) return met == answer.scalar.i ? c : NULL;
  }
  if (c->identity >= 0) *slot_at(call, *record, c->identity) = answer.scalar;
  if (c->array >= 0) {
    xpu_array *array = answer.sort == XPU_IS_ARRAY ? xpu_to_array(L, -1) : view_record(call, c);
    take_array(call, c, array, top);
  } else if (answer.sort == XPU_IS_RECORD && !answer.detail[0]) {
    xpu_record_read(L, top, slot_at(call, *record, c->offset));
  } else if (answer.sort == XPU_IS_RANGE) {
    take_range(call, slot_at(call, *record, c->offset));
  } else if (c->offset >= 0) {
    *slot_at(call, *record, c->offset) = answer.scalar;
  }
  if (c->length >= 0) slot_at(call, *record, c->length)->i = (xpu_int)lua_rawlen(L, -1);
  if (c->fixed_length >= 0 && (int64_t)lua_rawlen(L, -1) != c->fixed_length) return NULL;
  if (c->must_be_dense && !xpu_is_dense(L, top)) return NULL;
  if (c->kept) {
    lua_pushvalue(L, -1);
    keep(call, c->kept);
  }
  if (c->keys_matter && !has_keys(call, top, &c->keys)) return NULL;
  return c;
}

bool xpu_gather_alone(xpu_call *call, const xpu_question *q) {
  const int top = lua_gettop(call->L);
  xpu_make_room(call, top, STACK_PER_LEVEL);
  return take_alone(call, q, top, &(size_t){0});
}

/* These take the answer at `index`. `top` is the top of the stack; they may leave more values there, and
 * return the new top, or 0 if the answer does not fit. */

static XPU_OUTLINED int take_sample(xpu_call *call, const xpu_question *q, int index, int top,
                                    size_t record) {
  if (index != top) lua_pushvalue(call->L, index), top++;
  const xpu_case *c = take_alone(call, q, top, &record);
  if (!c) return 0;
  return c->questions.count && record != NO_MORE ? ask_all(call, top, top, &c->questions, record) : top;
}

/* For a value whose class is known to be the expected one. */
static XPU_HOT int ask_further(xpu_call *call, const xpu_case *c, int index, int top, size_t record) {
  if (c->identity >= 0)
    slot_at(call, record, c->identity)->i = (xpu_int)(uintptr_t)lua_topointer(call->L, index);
  return c->questions.count ? ask_all(call, index, top, &c->questions, record) : top;
}

static XPU_HOT int take(xpu_call *call, const xpu_question *q, int index, int top, size_t record) {
  lua_State *L = call->L;
  if (q->recognition == XPU_BY_SAMPLE) return take_sample(call, q, index, top, record);
  const xpu_case *c = q->cases.at[0];
  switch (q->recognition) {
  case XPU_AS_INTEGER:
    if (!lua_isinteger(L, index)) return 0;
    slot_at(call, record, c->offset)->i = lua_tointeger(L, index);
    return top;
  case XPU_AS_FLOAT:
    if (lua_type(L, index) != LUA_TNUMBER || lua_isinteger(L, index))
      return take_sample(call, q, index, top, record);
    if (c->float_seen >= 0) slot_at(call, 0, c->float_seen)->i = 1;
    slot_at(call, record, c->offset)->f = lua_tonumber(L, index);
    return top;
  case XPU_AS_ARRAY: {
    xpu_array *array = xpu_to_object(L, index, &xpu_array_class);
    if (!array) return 0;
    const xpu_sample answer = xpu_sample_array(array);
    if (!xpu_same_class(&answer, &c->like)) return 0;
    take_array(call, c, array, index);
    break;
  }
  default:
    if (!xpu_is_as_before(call, q, index)) return 0;
  }
  return ask_further(call, c, index, top + (q->recognition == XPU_AS_FUNCTION), record);
}

/* For a function that is known to have the expected code. */
static inline int take_known(xpu_call *call, const xpu_question *q, int index, int top) {
  return q->recognition == XPU_AS_FUNCTION ? ask_further(call, q->cases.at[0], index, top, 0)
                                           : take_sample(call, q, index, top, 0);
}

static XPU_OUTLINED int take_elements(xpu_call *call, const xpu_question *q, int index, int top,
                                      size_t record) {
  xpu_list_header header = xpu_list_bounds(call->L, index);
  size_t count = (size_t)(header.last - header.first + 1);
  size_t at = extend(call, count * (size_t)q->record_size);
  header.start = (xpu_int)at;
  memcpy(slot_at(call, record, q->header), &header, sizeof header);
  const int floor = top;
  for (xpu_int k = header.first; top && k <= header.last; k++, at += (size_t)q->record_size) {
    if (top > floor + MOST_LEFT) lua_settop(call->L, top = floor);
    xpu_make_room(call, top++, STACK_PER_LEVEL);
    lua_rawgeti(call->L, index, k);
    top = take(call, q, top, top, at);
  }
  return top;
}

static void index_entries(xpu_call *call, const xpu_question *q, const xpu_entries_header *header) {
  xpu_key_range *keys = (xpu_key_range *)slot_at(call, 0, q->keys);
  xpu_slot *places = slot_at(call, 0, header->end);
  for (xpu_int at = header->start; at < header->end; at += q->record_size, keys->count++) {
    const xpu_int key = slot_at(call, 0, at)->i;
    if (!keys->count || key < keys->least) keys->least = key;
    if (!keys->count || key > keys->greatest) keys->greatest = key;
    uint64_t place = (uint64_t)key * XPU_KEY_FACTOR >> XPU_KEY_SHIFT;
    while (places[place &= (uint64_t)header->mask].i) place++;
    places[place].i = at;
  }
}

static XPU_OUTLINED int take_entries(xpu_call *call, const xpu_question *q, int index, int top,
                                     size_t record) {
  lua_State *L = call->L;
  xpu_int count = 0, places = 1;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
  xpu_check_list_length(L, count);
  while (places < 2 * count) places *= 2;
  xpu_int at = (xpu_int)extend(call, (size_t)(count * q->record_size) + (size_t)places * sizeof(xpu_slot));
  const xpu_entries_header header = {at, at + count * q->record_size, places - 1};
  memcpy(slot_at(call, record, q->header), &header, sizeof header);
  for (lua_pushnil(L); lua_next(L, index); lua_settop(L, top + 1), at += q->record_size) {
    /* A finalizer may have added keys since they were counted. */
    if (at == header.end || !lua_isinteger(L, -2)) return 0;
    slot_at(call, 0, at)->i = lua_tointeger(L, -2);
    if (!take(call, q, top + 2, top + 2, (size_t)at)) return 0;
  }
  index_entries(call, q, &header);
  return at == header.end ? top : 0;
}

/* Asks about the value at `index`. */
static int ask_all(xpu_call *call, int index, int top, const xpu_questions *questions, size_t record) {
  for (xpu_question *const *at = questions->at, *const *end = at + questions->count; top && at < end; at++) {
    const xpu_question *q = *at;
    xpu_make_room(call, top, STACK_PER_LEVEL);
    if (q->asking >= XPU_ASK_ELEMENTS)
      top = (q->asking == XPU_ASK_ENTRIES ? take_entries : take_elements)(call, q, index, top, record);
    else
      top = xpu_push_asked(call, q, index) ? take(call, q, top + 1, top + 1, record) : 0;
  }
  return top;
}

/* For what is about no other value, and is no root. */
static int ask_one(xpu_call *call, xpu_question *q, int top) {
  return ask_all(call, 0, top, &(xpu_questions){.at = &q, .count = 1}, 0);
}

static inline int ask_roots(xpu_call *call, const xpu_questions *roots, int top) {
  for (xpu_question *const *at = roots->at, *const *end = at + roots->count; top && at < end; at++) {
    xpu_question *q = *at;
    const int root = (int)q->key.scalar.i;
    if (q->asking != XPU_ASK_ROOT) {
      top = ask_one(call, q, top);
    } else if (root == XPU_ROOT_KERNEL) { /* by which the plan was found */
      top = take_known(call, q, xpu_root_position(call, root), top);
    } else {
      xpu_make_room(call, top, STACK_PER_LEVEL);
      top = take(call, q, xpu_root_position(call, root), top, 0);
    }
  }
  return top;
}

/* Asks about every node that has been reached, which may reach more. */
static XPU_OUTLINED bool take_nodes(xpu_call *call, const xpu_questions *graphs, int top) {
  lua_State *L = call->L;
  xpu_int taken[XPU_MOST_GRAPHS] = {0};
  for (int k = 0, idle = 0; idle < graphs->count; k = (k + 1) % graphs->count, idle++) {
    lua_settop(L, top);
    lua_rawgetp(L, call->base + XPU_AT_NODES, graphs->at[k]);
    for (; lua_rawgeti(L, top + 1, taken[k] + 1) != LUA_TNIL; taken[k]++, idle = 0, lua_settop(L, top + 1))
      if (!take(call, graphs->at[k], top + 2, top + 2, (size_t)reach_node(call, graphs->at[k], top + 2)))
        return false;
  }
  return true;
}

static XPU_OUTLINED void forget_nodes(const xpu_call *call, const xpu_questions *graphs) {
  lua_newtable(call->L);
  for (int k = 0; k < graphs->count; k++) {
    lua_newtable(call->L);
    lua_rawsetp(call->L, -2, graphs->at[k]);
  }
  lua_replace(call->L, call->base + XPU_AT_NODES);
}

/* Where answers get popped, this leaves a place on the stack for each array. Returns the top. */
static inline int begin(xpu_call *call, const xpu_capture *capture, int top) {
  const int anchors = capture->is_flat ? 0 : capture->array_count;
  call->arrays_found = 0;
  call->anchors = anchors ? top + 1 : 0;
  xpu_make_room(call, top, anchors + STACK_PER_LEVEL);
  if (anchors) lua_settop(call->L, top + anchors);
  return top + anchors;
}

static bool holds(const char *block, const xpu_guard *guard) {
  const xpu_slot *found = (const xpu_slot *)(block + guard->offset);
  if (guard->other) return (found->i != ((const xpu_slot *)(block + guard->other))->i) == guard->differs;
  if (guard->slack) return (uint64_t)found->i - (uint64_t)guard->value.i <= guard->slack;
  return (memcmp(block + guard->offset, &guard->value, guard->size) != 0) == guard->differs;
}

bool xpu_guards_hold(const char *block, const xpu_capture *capture) {
  for (int k = 0; k < capture->guards.count; k++)
    if (!holds(block, &capture->guards.at[k])) return false;
  return true;
}

bool xpu_gather_arguments(xpu_call *call, const xpu_capture *capture, int top) {
  const int floor = begin(call, capture, top);
  call->block = call->buffer + (size_t)capture->array_count * sizeof(xpu_array *);
  call->size = 0;
  extend(call, (size_t)capture->size);
  for (int k = 0; k < call->request.rank; k++) ((xpu_axis *)call->block)[k] = call->axes[k];

  const xpu_questions *graphs = &capture->graphs;
  if (graphs->count) forget_nodes(call, graphs);
  const bool fits = ask_roots(call, &capture->roots, floor) &&
                    (!graphs->count || take_nodes(call, graphs, floor)) &&
                    call->arrays_found == capture->arrays_wanted && xpu_guards_hold(call->block, capture);
  if (!fits || !capture->is_flat) lua_settop(call->L, fits ? floor : top);
  return fits;
}

bool xpu_gather_again(xpu_call *call, const xpu_capture *capture, int root, int index) {
  int top = begin(call, capture, lua_gettop(call->L));
  for (int k = 0; top && k < capture->roots.count; k++) {
    xpu_question *q = capture->roots.at[k];
    if (q->asking != XPU_ASK_ROOT)
      top = ask_one(call, q, top);
    else if (q->key.scalar.i == root)
      top = take_known(call, q, index, top);
  }
  return top && xpu_guards_hold(call->block, capture);
}
