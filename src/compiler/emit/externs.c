/* Calls of the user's C functions. Each call goes through a wrapper that takes and returns scalars, so that
 * the user's headers, types and source can come after everything else. */
#include "compiler/emit/emitter.h"
#include "compiler/emit/prototype.h"

#include <string.h>

typedef struct wrapper {
  emitter *e;
  const ir_inst *call;
  xpu_text *out;
  int position; /* of the next operand or result */
} wrapper;

typedef void scalar_visitor(wrapper *w, const char *object, const xpu_type *scalar, size_t offset);

static void each_scalar(wrapper *w, const char *object, const xpu_type *type, size_t offset,
                        scalar_visitor *visit) {
  if (xpu_is_scalar(type)) visit(w, object, type, offset);
  for (int64_t k = 0; type->kind == XPU_STRUCT && k < type->count; k++)
    each_scalar(w, object, type->fields[k].type, offset + type->fields[k].offset, visit);
  for (int64_t k = 0; type->kind == XPU_FIXED_ARRAY && k < type->count; k++)
    each_scalar(w, object, type->element, offset + (size_t)k * type->element->size, visit);
}

static void each_scalar_of_argument(wrapper *w, int position, scalar_visitor *visit) {
  const ir_extern_argument *argument = &w->call->external->arguments[position];
  for (int k = 0; k < (argument->copied ? argument->copied : 1); k++)
    each_scalar(w, EMIT_FORMAT(w->e, "xpu_argument%d", position), argument->type,
                (size_t)k * argument->type->size, visit);
}

static void each_result(wrapper *w, scalar_visitor *visit) {
  const ir_extern *external = w->call->external;
  w->position = 0;
  if (external->returns) each_scalar(w, "&xpu_returned", external->returns, 0, visit);
  for (int k = 0; k < external->argument_count; k++)
    if (external->arguments[k].copied) each_scalar_of_argument(w, k, visit);
}

static void declare_result(wrapper *w, const char *object, const xpu_type *scalar, size_t offset) {
  (void)object, (void)offset;
  xpu_text_printf(w->out, " %s v%d;", emit_type(emit_natural_type(scalar->kind), false), w->position++);
}

static void write_signature(emitter *e, const ir_inst *call) {
  xpu_text_printf(&e->source, "XPU_FUNCTION void xpu_extern_%d(xpu_extern_%d_results *xpu_out", call->id,
                  call->id);
  for (int k = 0; k < call->args.count; k++)
    xpu_text_printf(&e->source, ", %s xpu_operand%d", emit_type(call->args.at[k]->type, false), k);
  xpu_text_printf(&e->source, ")");
}

void emit_declare_externs(emitter *e) {
  for (int k = 0; k < e->externs.count; k++) {
    wrapper w = {e, e->externs.at[k], &e->source, 0};
    xpu_text_printf(w.out, "typedef struct {");
    each_result(&w, declare_result);
    xpu_text_printf(w.out, "%s } xpu_extern_%d_results;\n", w.position ? "" : " char none;", w.call->id);
    write_signature(e, w.call);
    xpu_text_printf(w.out, ";\n");
  }
}

void emit_extern_call(emitter *e, const ir_inst *call) {
  emit_declare(e, EMIT_FORMAT(e, "xpu_extern_%d_results", call->id),
               EMIT_FORMAT(e, "results_%d[%d]", call->id, e->in_lanes ? e->plan->lanes * e->plan->parts : 1));
  xpu_text operands = {.arena = e->arena};
  xpu_text_printf(&operands, "results_%d%s", call->id, e->in_lanes ? " + XPU_LANE(" PART_NUMBER ")" : "");
  for (int k = 0; k < call->args.count; k++)
    xpu_text_printf(&operands, ", %s", emit_in_lane(e, call->args.at[k]));
  emit_effect(e, EMIT_FORMAT(e, "results_%d", call->id),
              EMIT_FORMAT(e, "xpu_extern_%d(%s)", call->id, operands.data));
}

static bool is_free_identifier(const char *name) {
  static const char keywords[] =
      " auto bool break case catch char class const continue default delete do double else enum explicit "
      "extern"
      " false float for friend goto if inline int long namespace new operator private protected public "
      "register"
      " restrict return short signed sizeof static struct switch template this throw true try typedef "
      "typename"
      " typeof union unsigned using virtual void volatile while asm and or not xor linux unix ";
  size_t length = strlen(name);
  if (!length || strchr("0123456789", name[0]) ||
      strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != length)
    return false;
  for (const char *at = keywords; (at = strstr(at + 1, name));)
    if (at[-1] == ' ' && at[length] == ' ') return false;
  return true;
}

typedef struct declarer {
  emitter *e;
  XPU_LIST(const xpu_type *) structs;
  XPU_LIST(const char *) names; /* of the user's, that have been declared */
} declarer;

/* Returns whether the name was free. */
static bool take_name(declarer *d, const char *name) {
  for (int k = 0; k < d->names.count; k++)
    if (strcmp(d->names.at[k], name) == 0) return false;
  XPU_PUSH(d->e->arena, d->names, name);
  return is_free_identifier(name);
}

static const char *type_name(declarer *d, const xpu_type *type);

static const char *members(declarer *d, const xpu_type *type) {
  emitter *e = d->e;
  xpu_text fields = {.arena = e->arena};
  for (const xpu_field *field = type->fields; field < type->fields + type->count; field++) {
    const char *name = is_free_identifier(field->name)
                           ? field->name
                           : EMIT_FORMAT(e, "%s_%d", emit_identifier(e, field->name, "field"),
                                         (int)(field - type->fields) + 1);
    xpu_text_printf(&fields, "  %s %s", type_name(d, field->type), name);
    for (const xpu_type *inner = field->type; inner->kind == XPU_FIXED_ARRAY; inner = inner->element)
      xpu_text_printf(&fields, "[%lld]", (long long)inner->count);
    xpu_text_printf(&fields, ";\n");
  }
  return fields.data;
}

/* Declares a struct on first use, and under its own name too if C can spell that and it is still free. */
static const char *type_name(declarer *d, const xpu_type *type) {
  emitter *e = d->e;
  if (type->kind == XPU_FIXED_ARRAY) return type_name(d, type->element);
  if (xpu_is_scalar(type))
    return type->kind == XPU_I64    ? "int64_t"
           : type->kind == XPU_BOOL ? "xpu_bool"
                                    : emit_kind_type(type->kind);
  for (int k = 0; k < d->structs.count; k++)
    if (d->structs.at[k] == type) return EMIT_FORMAT(e, "xpu_struct%d", k);
  const char *fields = members(d, type), *name = EMIT_FORMAT(e, "xpu_struct%d", d->structs.count);
  XPU_PUSH(e->arena, d->structs, type);
  bool named = take_name(d, type->name);
  xpu_text_printf(&e->source, "typedef struct %s {\n%s} %s%s%s;\n", named ? type->name : name, fields, name,
                  named ? ", " : "", named ? type->name : "");
  return name;
}

/* The type of an argument, or of the result for -1, as the function's source spells it. */
static const char *passed_type(declarer *d, const ir_extern *external, int argument) {
  emitter *e = d->e;
  const xpu_type *type = argument < 0 ? external->returns : external->arguments[argument].type;
  if (!type || xpu_is_scalar(type)) return type ? type_name(d, type) : "void";
  emit_struct_name spelled = emit_find_struct_name(e->arena, external, argument);
  if (!spelled.name || !is_free_identifier(spelled.name)) return type_name(d, type);
  if (!spelled.defined && strcmp(spelled.name, type->name) == 0) return type_name(d, type);
  if (take_name(d, spelled.name) && !spelled.defined) {
    const char *fields = members(d, type);
    xpu_text_printf(&e->source, "typedef struct %s {\n%s} %s;\n", spelled.name, fields, spelled.name);
  }
  return EMIT_FORMAT(e, "%s%s", spelled.tagged ? "struct " : "", spelled.name);
}

static void read_operand(wrapper *w, const char *object, const xpu_type *scalar, size_t offset) {
  xpu_text_printf(w->out, "  XPU_AT(%s, (char *)%s + %zu) = xpu_operand%d;\n", emit_kind_type(scalar->kind),
                  object, offset, w->position++);
}

static void write_result(wrapper *w, const char *object, const xpu_type *scalar, size_t offset) {
  xpu_text_printf(w->out, "  xpu_out->v%d = XPU_AT(%s, (char *)%s + %zu);\n", w->position++,
                  emit_kind_type(scalar->kind), object, offset);
}

static const char *function_name(emitter *e, const ir_extern *external) {
  return is_free_identifier(external->name)
             ? external->name
             : EMIT_FORMAT(e, "%s_", emit_identifier(e, external->name, "function"));
}

/* The source may have defined the struct itself. */
static void check_size(wrapper *w, const char *spelled, const xpu_type *type) {
  xpu_text_printf(w->out,
                  "  { typedef char the_struct_has_another_size_in_Lua[sizeof(%s) == %zu ? 1 : -1]; }\n",
                  spelled, type->size);
}

static void define_wrapper(declarer *d, const ir_inst *call) {
  emitter *e = d->e;
  const ir_extern *external = call->external;
  wrapper w = {e, call, &e->source, 0};
  xpu_text passed = {.arena = e->arena};
  xpu_text_printf(&passed, "%s(", function_name(e, external));
  write_signature(e, call);
  xpu_text_printf(w.out, " {\n");
  for (int k = 0; k < external->argument_count; k++) {
    const ir_extern_argument *argument = &external->arguments[k];
    const char *type = passed_type(d, external, k);
    if (!xpu_is_scalar(argument->type)) check_size(&w, type, argument->type);
    const char *pointee = emit_in_space(e, argument->copied ? EMIT_OWN : EMIT_GLOBAL, type);
    xpu_text_printf(&passed, "%s%s", k ? ", " : "",
                    argument->pointer ? emit_spell(e, e->dialect->pointer_cast, &pointee, "", "") : "*");
    if (argument->pointer && !argument->copied) {
      xpu_text_printf(&passed, "xpu_operand%d", w.position++);
      continue;
    }
    xpu_text_printf(w.out, "  %s xpu_argument%d[%d];\n", type, k, argument->copied ? argument->copied : 1);
    each_scalar_of_argument(&w, k, read_operand);
    xpu_text_printf(&passed, "xpu_argument%d", k);
  }
  const char *returned = passed_type(d, external, -1),
             *receiver = external->returns ? EMIT_FORMAT(e, "%s xpu_returned = ", returned) : "";
  if (external->returns && !xpu_is_scalar(external->returns)) check_size(&w, returned, external->returns);
  xpu_text_printf(w.out, "  %s%s);\n", receiver, passed.data);
  each_result(&w, write_result);
  xpu_text_printf(w.out, "}\n");
}

/* The types of a function, and its prototype if neither a source nor a header has one. */
static void declare_function(declarer *d, const ir_extern *external) {
  emitter *e = d->e;
  xpu_text prototype = {.arena = e->arena};
  xpu_text_printf(&prototype, "%s (%s)(", passed_type(d, external, -1), function_name(e, external));
  for (int k = 0; k < external->argument_count; k++)
    xpu_text_printf(&prototype, "%s%s%s", k ? ", " : "", passed_type(d, external, k),
                    external->arguments[k].pointer ? " *" : "");
  bool has_header = external->include && *external->include;
  if (!has_header && !(external->source && *external->source))
    xpu_text_printf(&e->source, "%s);\n", prototype.data);
}

void emit_define_externs(emitter *e) {
  if (!e->externs.count) return;
  xpu_text *out = &e->source;
  declarer d = {.e = e};
  xpu_text_printf(out, "\n%s", e->dialect->extern_header);
  for (int k = 0; k < e->externs.count; k++)
    for (const char *const *header = e->externs.at[k]->external->include; header && *header; header++)
      xpu_text_printf(out, "#include \"%s\"\n", emit_harmless(e, *header));
  for (int k = 0; k < e->externs.count; k++) declare_function(&d, e->externs.at[k]->external);
  for (int k = 0; k < e->externs.count; k++) {
    const ir_extern *external = e->externs.at[k]->external;
    bool is_new = external->source != NULL;
    for (int earlier = 0; is_new && earlier < k; earlier++) {
      const char *other = e->externs.at[earlier]->external->source;
      is_new = !other || (other != external->source && strcmp(other, external->source) != 0);
    }
    if (is_new) xpu_text_printf(out, "#line 1 \"%s\"\n%s\n\n", function_name(e, external), external->source);
  }
  xpu_text_printf(out, "#line 1 \"calls from the kernel\"\n");
  for (int k = 0; k < e->externs.count; k++) define_wrapper(&d, e->externs.at[k]);
}
