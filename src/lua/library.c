/* The ways into the library, which is written in lua/xpu/ and loads when it is first called.
 *
 * Each entry is a C function that calls the Lua one. So `return a:sum()` keeps the frame of its caller, which
 * a tail call of a Lua function would drop, and an error can name the user's line. */
#include "lua/loops.h"

/* Each is a module and then its functions. */
typedef const char *const entries[];
static entries operators = {"xpu.array.elementwise",
                            "__add",
                            "__sub",
                            "__mul",
                            "__div",
                            "__idiv",
                            "__mod",
                            "__pow",
                            "__unm",
                            "__band",
                            "__bor",
                            "__bxor",
                            "__bnot",
                            "__shl",
                            "__shr",
                            NULL};
static entries reductions = {"xpu.array.reduce", "sum",    "prod", "mean", "std", "min", "max",
                             "argmin",           "argmax", NULL};
static entries running_sums = {"xpu.array.cumsum", "cumsum", NULL};
static entries mapping = {"xpu.array.elementwise", "map", NULL};
static entries algebra = {"xpu.array.linear", "dot", "norm", "axpy", NULL};
static entries products = {"xpu.array.matmul", "matmul", NULL};
static entries sorting = {"xpu.array.sort", "sort", "argsort", NULL};
static entries selecting = {"xpu.array.select", "filter", "histogram", NULL};
static entries files = {"xpu.npy", "save", "load", NULL};
static entries integration = {"xpu.vegas", "vegas", NULL};
static entries plotting = {"xpu.plot", "plot", NULL};
static entries imaging = {"xpu.image", "image", NULL};
static entries progressing = {"xpu.progress", "progress", NULL};

typedef struct entry {
  xpu_state *state;
  const char *module, *name;
  xpu_routine *routine; /* NULL until it is first called */
} entry;

static void push_function(lua_State *L, const char *module, const char *name) {
  xpu_require(L, module);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

static void load(lua_State *L, entry *own) {
  push_function(L, own->module, own->name);
  own->routine = xpu_as_routine(L, lua_gettop(L));
  lua_pop(L, 1);
}

/* Upvalue 2 is its entry. */
static int enter(lua_State *L) {
  entry *own = lua_touserdata(L, lua_upvalueindex(2));
  if (!own->routine) load(L, own);
  const int count = lua_gettop(L);
  if (count > own->routine->most_arguments) xpu_refuse_more(L, own->name, own->routine->most_arguments);
  xpu_arguments given;
  if (!xpu_read_arguments(L, own->state, 1, count, &given))
    return own->routine->call(L, own->routine, &given);
  push_function(L, "xpu.mpi.library", own->name);
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

static void add_entries(lua_State *L, entries list) {
  for (const char *const *name = list + 1; *name; name++) {
    lua_pushvalue(L, XPU_OPEN_STATE);
    *(entry *)lua_newuserdatauv(L, sizeof(entry), 0) =
        (entry){.state = lua_touserdata(L, XPU_OPEN_STATE), .module = list[0], .name = *name};
    lua_pushcclosure(L, enter, 2);
    lua_setfield(L, -2, *name);
  }
}

void xpu_add_array_operators(lua_State *L) { add_entries(L, operators); }

void xpu_add_array_reductions(lua_State *L) {
  add_entries(L, reductions);
  add_entries(L, running_sums);
}

void xpu_open_library(lua_State *L) {
  add_entries(L, mapping);
  add_entries(L, algebra);
  add_entries(L, products);
  add_entries(L, sorting);
  add_entries(L, selecting);
  add_entries(L, files);
  add_entries(L, integration);
  add_entries(L, plotting);
  add_entries(L, imaging);
  add_entries(L, progressing);
  xpu_add_intrinsics(L, "operands", xpu_operand_functions);
  xpu_open_lines(L);
  xpu_add_functions(L, xpu_product_functions);
  xpu_add_functions(L, xpu_rearranging_functions);
  xpu_open_loops(L);
  xpu_open_mappers(L);
  xpu_open_overloads(L);
  xpu_open_routines(L);
  xpu_open_shortcuts(L);
}
