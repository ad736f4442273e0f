/* What xpu uses of GNU readline, declared by hand so that building needs no readline. This list is the only
 * declaration; tests/readline_declarations.c holds it against the library's headers. */
#ifndef XPU_LUA_READLINE_API_H
#define XPU_LUA_READLINE_API_H

/* clang-format off */
/*  X(symbol, the type of the function or variable) */
#define READLINE_SYMBOLS(X) \
  X(readline, char *(const char *)) \
  X(rl_completion_matches, char **(const char *, char *(*)(const char *, int))) \
  X(rl_insert_text, int(const char *)) \
  X(rl_crlf, int(void)) \
  X(rl_on_new_line, int(void)) \
  X(rl_attempted_completion_function, char **(*)(const char *, int, int)) \
  X(rl_attempted_completion_over, int) \
  X(rl_completer_quote_characters, const char *) \
  X(rl_basic_word_break_characters, const char *) \
  X(rl_completion_append_character, int) \
  X(rl_done, int) \
  X(rl_event_hook, int (*)(void)) \
  X(rl_line_buffer, char *) \
  X(rl_readline_name, const char *) \
  X(add_history, void(const char *)) \
  X(append_history, int(int, const char *)) \
  X(read_history, int(const char *)) \
  X(write_history, int(const char *)) \
  X(history_truncate_file, int(const char *, int)) \
  X(history_comment_char, char) \
  X(history_multiline_entries, int) \
  X(history_write_timestamps, int)
/* clang-format on */

#endif
