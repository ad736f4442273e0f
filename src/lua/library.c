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

/* The function, which may be an overload, is nil until it is first called. */
#define MODULE lua_upvalueindex(2)
#define FUNCTION lua_upvalueindex(3)
#define NAME lua_upvalueindex(4)
#define MOST_ARGUMENTS lua_upvalueindex(5)

static void push_function(lua_State *L, const char *module) {
  xpu_require(L, module);
  lua_getfield(L, -1, lua_tostring(L, NAME));
  lua_remove(L, -2);
}

static void load(lua_State *L) {
  push_function(L, lua_tostring(L, MODULE));
  lua_Debug function = {.nparams = 2}; /* as an overload has */
  if (lua_isfunction(L, -1)) {
    lua_pushvalue(L, -1);
    lua_getinfo(L, ">u", &function);
  }
  lua_replace(L, FUNCTION);
  lua_pushinteger(L, function.isvararg ? INT_MAX : function.nparams);
  lua_replace(L, MOST_ARGUMENTS);
}

static bool has_distributed_argument(lua_State *L, int count) {
  for (int index = 1; index <= count; index++) {
    const xpu_array *array = xpu_to_array(L, index);
    if (array && array->split) return true;
  }
  return false;
}

static int enter(lua_State *L) {
  if (lua_isnil(L, FUNCTION)) load(L);
  int count = lua_gettop(L), most = (int)lua_tointeger(L, MOST_ARGUMENTS), results;
  if (count > most) xpu_refuse_more(L, lua_tostring(L, NAME), most);
  if (xpu_try_overload(L, FUNCTION, &results)) return results;
  if (has_distributed_argument(L, count))
    push_function(L, "xpu.mpi.library");
  else
    lua_pushvalue(L, FUNCTION);
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

static void add_entries(lua_State *L, entries list) {
  for (const char *const *name = list + 1; *name; name++) {
    lua_pushvalue(L, XPU_OPEN_STATE);
    lua_pushstring(L, list[0]);
    lua_pushnil(L);
    lua_pushstring(L, *name);
    lua_pushnil(L);
    lua_pushcclosure(L, enter, 5);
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
  xpu_open_loops(L);
  xpu_open_overloads(L);
  xpu_open_shortcuts(L);
}
