/* Reads what lua_dump writes. The format is the same in every release of Lua 5.4. */
#include "compiler/front/bytecode.h"

enum { MAX_NESTING = 250, ABSOLUTE_LINE = -0x80 };
enum {
  TAG_NIL = 0,
  TAG_FALSE = 1,
  TAG_TRUE = 17,
  TAG_INTEGER = 3,
  TAG_FLOAT = 19,
  TAG_SHORT = 4,
  TAG_LONG = 20
};

/* After a failure every read gives zeros, so only the caller at the top has to look. */
typedef struct reader {
  xpu_arena *arena;
  const char *at;
  size_t left;
  bool failed;
} reader;

static void read_bytes(reader *r, void *to, size_t size) {
  r->failed |= size > r->left;
  if (r->failed) {
    memset(to, 0, size);
    return;
  }
  memcpy(to, r->at, size);
  r->at += size;
  r->left -= size;
}

static int read_byte(reader *r) {
  unsigned char byte;
  read_bytes(r, &byte, 1);
  return byte;
}

static int read_number(reader *r) {
  int number = 0;
  for (int byte = 0; !(byte & 0x80) && !r->failed;) {
    r->failed = number >> 23;
    byte = read_byte(r);
    number = r->failed ? 0 : number << 7 | (byte & 0x7f);
  }
  return number;
}

/* Every item takes a byte at least, which bounds what a count can make us allocate. */
static int read_count(reader *r) {
  int count = read_number(r);
  r->failed |= (size_t)count > r->left + 1;
  return r->failed ? 0 : count;
}

static const char *read_string(reader *r, uint64_t *length) {
  int size = read_count(r);
  if (size == 0) return NULL;
  char *text = xpu_arena_alloc(r->arena, (size_t)size);
  read_bytes(r, text, (size_t)size - 1);
  if (length) *length = (uint64_t)size - 1;
  return text;
}

static bc_instruction read_instruction(reader *r) {
  uint32_t word;
  read_bytes(r, &word, sizeof word);
  r->failed |= (word & 0x7f) > OP_EXTRAARG;
  return (bc_instruction){.op = word & 0x7f,
                          .a = (int)(word >> 7 & 0xff),
                          .k = word >> 15 & 1,
                          .b = (int)(word >> 16 & 0xff),
                          .c = (int)(word >> 24),
                          .bx = (int)(word >> 15),
                          .ax = (int)(word >> 7)};
}

static xpu_sample read_constant(reader *r) {
  xpu_sample constant = {0};
  int tag = read_byte(r);
  if (tag == TAG_FALSE || tag == TAG_TRUE) {
    constant = (xpu_sample){.sort = XPU_IS_BOOLEAN, .scalar.i = tag == TAG_TRUE};
  } else if (tag == TAG_INTEGER || tag == TAG_FLOAT) {
    constant.sort = tag == TAG_FLOAT ? XPU_IS_FLOAT : XPU_IS_INTEGER;
    read_bytes(r, &constant.scalar, sizeof constant.scalar);
  } else if (tag == TAG_SHORT || tag == TAG_LONG) {
    constant.sort = XPU_IS_STRING;
    constant.which = read_string(r, &constant.detail[0]);
    r->failed |= !constant.which;
  } else {
    r->failed |= tag != TAG_NIL;
  }
  return constant;
}

/* Lines are stored as differences; a marker sends the reader to the next of a list of absolute ones. */
static void read_lines(reader *r, bc_function *function) {
  int count = read_count(r);
  signed char *steps = xpu_arena_alloc(r->arena, (size_t)count);
  read_bytes(r, steps, (size_t)count);
  int absolute = read_count(r), line = function->line;
  r->failed |= count > function->code_size;
  for (int pc = 0; pc < count && !r->failed; pc++) {
    if (steps[pc] == ABSOLUTE_LINE) {
      r->failed |= absolute-- == 0 || read_number(r) != pc;
      line = read_number(r);
    } else {
      line += steps[pc];
    }
    function->code[pc].line = line;
  }
  r->failed |= absolute != 0;
}

static void read_names(reader *r, bc_function *function) {
  function->local_count = read_count(r);
  function->locals = XPU_NEW(r->arena, bc_local, function->local_count);
  for (bc_local *local = function->locals; local < function->locals + function->local_count; local++) {
    local->name = read_string(r, NULL);
    local->from = read_number(r);
    local->to = read_number(r);
  }
  int named = read_count(r);
  r->failed |= named > function->upvalue_count;
  for (int k = 0; k < named && !r->failed; k++) function->upvalues[k].name = read_string(r, NULL);
}

static bc_function *read_function(reader *r, const char *enclosing_source, int depth) {
  bc_function *f = XPU_NEW(r->arena, bc_function, 1);
  r->failed |= depth > MAX_NESTING;
  f->source = read_string(r, NULL);
  if (!f->source) f->source = enclosing_source;
  f->line = read_number(r);
  read_number(r); /* the last line */
  f->parameters = read_byte(r);
  read_byte(r); /* whether it takes `...` */
  f->registers = read_byte(r);

  f->code_size = read_count(r);
  f->code = XPU_NEW(r->arena, bc_instruction, f->code_size);
  for (int pc = 0; pc < f->code_size; pc++) f->code[pc] = read_instruction(r);

  f->constant_count = read_count(r);
  f->constants = XPU_NEW(r->arena, xpu_sample, f->constant_count);
  for (int k = 0; k < f->constant_count; k++) f->constants[k] = read_constant(r);

  f->upvalue_count = read_count(r);
  f->upvalues = XPU_NEW(r->arena, bc_upvalue, f->upvalue_count);
  for (int k = 0; k < f->upvalue_count; k++) {
    f->upvalues[k].in_register = read_byte(r);
    f->upvalues[k].index = read_byte(r);
    read_byte(r); /* whether it is constant */
  }

  f->child_count = read_count(r);
  f->children = XPU_NEW(r->arena, bc_function *, f->child_count);
  for (int k = 0; k < f->child_count && !r->failed; k++)
    f->children[k] = read_function(r, f->source, depth + 1);

  read_lines(r, f);
  read_names(r, f);
  return f;
}

bc_function *bc_read(xpu_arena *arena, const char *bytes, size_t size) {
  static const char expected[] = "\x1bLua\x54\0\x19\x93\r\n\x1a\n\4\10\10";
  reader r = {.arena = arena, .at = bytes, .left = size};
  char signature[sizeof expected - 1];
  xpu_slot checks[2];
  read_bytes(&r, signature, sizeof signature);
  read_bytes(&r, checks, sizeof checks);
  if (memcmp(signature, expected, sizeof signature) != 0 || checks[0].i != 0x5678 || checks[1].f != 370.5)
    return NULL;
  read_byte(&r); /* the number of upvalues, which the function repeats */
  bc_function *function = read_function(&r, "=?", 0);
  return r.failed || r.left ? NULL : function;
}

const char *bc_local_name(const bc_function *function, int reg, int pc) {
  const bc_local *end = function->locals + function->local_count;
  for (const bc_local *local = function->locals; local < end && local->from <= pc; local++)
    if (pc < local->to && reg-- == 0) return local->name && local->name[0] != '(' ? local->name : NULL;
  return NULL;
}
