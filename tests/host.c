/* What a program that embeds Lua may do and plain Lua cannot, for the specs: require("tests.host"). */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* in_child(f) calls f in a forked process, and returns whether that ended well. */
static int in_child(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    alarm(60); /* a child that hangs must not outlive the tests */
    int result = lua_pcall(L, 0, 0, 0);
    if (result != LUA_OK) puts(lua_tostring(L, -1));
    fflush(NULL);
    _exit(result);
  }
  int status = 0;
  lua_pushboolean(L, child > 0 && waitpid(child, &status, 0) == child && status == 0);
  return 1;
}

static void *run_in_new_state(void *source) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  int failed = luaL_dostring(L, source);
  if (failed) puts(lua_tostring(L, -1));
  lua_close(L);
  return failed ? NULL : source;
}

/* in_threads(source) runs it in several threads at once, each with its own Lua state, and returns whether all
 * ended well. */
static int in_threads(lua_State *L) {
  enum { THREADS = 4 };
  void *source = (void *)luaL_checkstring(L, 1);
  pthread_t threads[THREADS];
  int started = 0, succeeded = 0;
  while (started < THREADS && pthread_create(&threads[started], NULL, run_in_new_state, source) == 0)
    started++;
  for (int i = 0; i < started; i++) {
    void *result = NULL;
    pthread_join(threads[i], &result);
    succeeded += result != NULL;
  }
  lua_pushboolean(L, succeeded == THREADS);
  return 1;
}

/* ignore_children() has the system discard the status of child processes, as many servers do. */
static int ignore_children(lua_State *L) {
  (void)L;
  signal(SIGCHLD, SIG_IGN);
  return 0;
}

__attribute__((visibility("default"))) int luaopen_tests_host(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"in_child", in_child}, {"in_threads", in_threads}, {"ignore_children", ignore_children}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
