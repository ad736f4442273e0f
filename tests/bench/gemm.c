/* A direct call of OpenBLAS, for library.lua: gemm(n) gives a function that squares an n x n matrix of ones
 * into memory that it keeps, and returns an element. */
#include <cblas.h>
#include <lauxlib.h>

static int square(lua_State *L) {
  int n = (int)lua_tointeger(L, lua_upvalueindex(1));
  double *a = lua_touserdata(L, lua_upvalueindex(2)), *c = a + (size_t)n * n;
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, a, n, 0, c, n);
  lua_pushnumber(L, c[0]);
  return 1;
}

int gemm(lua_State *L) {
  size_t count = (size_t)(luaL_checkinteger(L, 1) * luaL_checkinteger(L, 1));
  double *a = lua_newuserdatauv(L, 2 * count * sizeof *a, 0);
  for (size_t k = 0; k < count; k++) a[k] = 1;
  lua_pushcclosure(L, square, 2);
  return 1;
}
