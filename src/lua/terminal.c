/* The terminal: its size, and reading lines through GNU readline, which loads on first use.
 *
 * A process has one terminal and readline has one state, so only the `xpu` command edits lines, from its one
 * thread. No Lua error ever passes through readline. */
#include "lua/console.h"
#include "lua/readline_api.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>

enum { HISTORY_LINES = 10000, USUAL_COLUMNS = 80, USUAL_ROWS = 24 };

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define X(symbol, type) __typeof__(type) *symbol;
  READLINE_SYMBOLS(X)
#undef X
} gnu;

/* The call of `read_line` that is under way, and its arguments. */
static lua_State *reader;
static unsigned breaks_before;
enum { PROMPT = 1, COMPLETER };

/* Takes a file. Returns its columns and rows, or nothing if it is no terminal. */
static int size(lua_State *L) {
  const luaL_Stream *file = luaL_checkudata(L, 1, LUA_FILEHANDLE);
  struct winsize window;
  if (!file->closef || ioctl(fileno(file->f), TIOCGWINSZ, &window) != 0) return 0;
  lua_pushinteger(L, window.ws_col ? window.ws_col : USUAL_COLUMNS);
  lua_pushinteger(L, window.ws_row ? window.ws_row : USUAL_ROWS);
  return 2;
}

/* Gives the strings of the list on top of the stack, one at each call. */
static char *next_candidate(const char *word, int count_so_far) {
  (void)word;
  char *candidate =
      lua_rawgeti(reader, -1, count_so_far + 1) == LUA_TSTRING ? strdup(lua_tostring(reader, -1)) : NULL;
  lua_pop(reader, 1);
  return candidate;
}

static int ask_completer(lua_State *L) {
  lua_pushlstring(L, *gnu.rl_line_buffer, (size_t)lua_tointeger(L, 2));
  lua_remove(L, 2);
  lua_call(L, 1, 1);
  return 1;
}

static char **complete(const char *word, int start, int end) {
  (void)start;
  lua_pushcfunction(reader, ask_completer);
  lua_pushvalue(reader, COMPLETER);
  lua_pushinteger(reader, end);
  int type = lua_pcall(reader, 2, 1, 0) == LUA_OK ? lua_type(reader, -1) : LUA_TNONE;
  *gnu.rl_attempted_completion_over = type != LUA_TNIL;
  *gnu.rl_completion_append_character = '\0';
  if (type == LUA_TSTRING) gnu.rl_insert_text(lua_tostring(reader, -1));
  char **matches = type == LUA_TTABLE ? gnu.rl_completion_matches(word, next_candidate) : NULL;
  lua_pop(reader, 1);
  return matches;
}

/* Readline calls this ten times a second while it waits, since by itself it carries on after a signal. */
static int stop_if_interrupted(void) {
  if (xpu_breaks_caught() == breaks_before) return 0;
  /* The signal left the cursor on the entry's last line, and readline with a wrong idea of the screen. */
  gnu.rl_crlf();
  gnu.rl_on_new_line();
  *gnu.rl_done = 1;
  return 0;
}

/* Returns the name of the library, or nil. The other functions below need it. */
static int load_readline(lua_State *L) {
  static const char *const files[] = {"libreadline.so.8", "libreadline.so.7", NULL};
  const char *const *file = files;
  void *library = NULL;
  while (*file && !(library = dlopen(*file, RTLD_NOW | RTLD_LOCAL))) file++;
  if (!library) return 0;
    /* An interpreter that links readline has its own copies of some variables, and those are the ones in use.
     */
#define X(symbol, type)                                                                                      \
  if (!(*(void **)&gnu.symbol = dlsym(RTLD_DEFAULT, #symbol)) &&                                             \
      !(*(void **)&gnu.symbol = dlsym(library, #symbol)))                                                    \
    return 0;
  READLINE_SYMBOLS(X)
#undef X
  *gnu.rl_readline_name = "xpu";
  *gnu.rl_basic_word_break_characters = " \t\n+-*/%^#&~|<>=(){}[];:,.?\"'";
  *gnu.rl_completer_quote_characters = "\"'";
  /* With a time before each entry, one of several lines is read back whole. */
  *gnu.history_comment_char = '#';
  *gnu.history_write_timestamps = *gnu.history_multiline_entries = 1;
  lua_pushstring(L, *file);
  return 1;
}

/* Takes a prompt and a completer. Returns the line, false after Ctrl-C, or nil at the end of the input.
 * The completer takes the text before the cursor. It returns a list of whole words, or text to insert, or nil
 * for the names of files. */
static int read_line(lua_State *L) {
  const char *prompt = luaL_checkstring(L, PROMPT);
  reader = L;
  breaks_before = xpu_breaks_caught();
  *gnu.rl_attempted_completion_function = complete;
  *gnu.rl_event_hook = stop_if_interrupted;
  char *line = gnu.readline(prompt);
  *gnu.rl_attempted_completion_function = NULL;
  *gnu.rl_event_hook = NULL;
  if (xpu_breaks_caught() != breaks_before)
    lua_pushboolean(L, false);
  else
    lua_pushstring(L, line);
  free(line);
  return 1;
}

/* Takes a path. */
static int load_history(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  gnu.history_truncate_file(path, HISTORY_LINES);
  gnu.read_history(path);
  return 0;
}

/* Takes an entry and, optionally, the path of the file that it joins at once. */
static int remember(lua_State *L) {
  const char *path = luaL_optstring(L, 2, NULL);
  gnu.add_history(luaL_checkstring(L, 1));
  if (path && gnu.append_history(1, path) == ENOENT) gnu.write_history(path);
  return 0;
}

const luaL_Reg xpu_terminal_functions[] = {{"size", size},           {"load_readline", load_readline},
                                           {"read_line", read_line}, {"load_history", load_history},
                                           {"remember", remember},   {NULL, NULL}};
