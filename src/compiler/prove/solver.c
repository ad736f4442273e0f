/* Refutes a fact by cases: assumes all that is certain, tries elimination, and only then splits a choice.
 * A contradiction knows which choices it needed, so the other cases of an irrelevant one are skipped. */
#include "compiler/prove/eliminate.h"

#include <string.h>

enum { MOST_CLAIMS = 96, MOST_SPLITS = 64, EFFORT = 40000, ELIMINATION_EFFORT = 100 };

typedef struct claim {
  const lin_fact *fact;
  lin_distance primed;
  uint64_t reasons; /* bit k: it depends on the case taken at choice k */
} claim;

typedef struct column {
  lin_variable *variable;
  lin_distance primed;
  uint64_t reasons;
} column;

typedef struct solver {
  struct counts {
    int columns, defined, atoms, choices;
  } used;
  int effort;
  column columns[LIN_COLUMNS];
  claim atoms[MOST_CLAIMS], choices[MOST_SPLITS];
  lin_system system;
} solver;

static lin_distance priming(const claim *atom, const lin_term *term) {
  lin_distance distance = atom->primed ? atom->primed : term->primed;
  return term->variable->reach < distance ? distance : LIN_TOGETHER;
}

static int *column_of(lin_variable *variable, lin_distance primed) {
  return &variable->column[primed != LIN_TOGETHER];
}

static void add_atom(solver *s, claim atom) {
  const lin_form *form = atom.fact->form;
  int missing = 0;
  for (const lin_term *term = form->terms; term < form->terms + form->count; term++)
    missing += !*column_of(term->variable, priming(&atom, term));
  if (s->used.atoms == MOST_CLAIMS || s->used.columns + missing > LIN_COLUMNS) return;
  s->atoms[s->used.atoms++] = atom;
  for (const lin_term *term = form->terms; term < form->terms + form->count; term++) {
    lin_distance primed = priming(&atom, term);
    if (*column_of(term->variable, primed)) continue;
    s->columns[s->used.columns++] = (column){term->variable, primed, atom.reasons};
    *column_of(term->variable, primed) = s->used.columns;
  }
}

/* Adds a claim and the definitions of the variables that it brings in. */
static void assume(solver *s, claim c) {
  while (c.fact && --s->effort > 0) {
    const lin_fact *fact = c.fact, *next = NULL;
    if (fact->kind == LIN_PRIMED) {
      c.primed = fact->distance;
      next = fact->left;
    } else if (fact->kind == LIN_BOTH) {
      assume(s, (claim){fact->left, c.primed, c.reasons});
      next = fact->right;
    } else if (fact->kind == LIN_EITHER) {
      if (s->used.choices < MOST_SPLITS) s->choices[s->used.choices++] = c;
    } else if (fact->kind != LIN_NEVER) {
      add_atom(s, c);
    }
    c.fact = next;
  }
  while (s->used.defined < s->used.columns) {
    column fresh = s->columns[s->used.defined++];
    assume(s, (claim){fresh.variable->definition, fresh.primed, fresh.reasons});
  }
}

static void retract(solver *s, struct counts earlier) {
  for (int c = earlier.columns; c < s->used.columns; c++)
    *column_of(s->columns[c].variable, s->columns[c].primed) = 0;
  s->used = earlier;
}

static void start_row(const solver *s, lin_row *row, lin_wide constant, uint64_t reasons, bool equality) {
  row->constant = constant;
  row->reasons = reasons;
  row->equality = equality;
  memset(row->factors, 0, (size_t)s->used.columns * sizeof(int64_t));
}

static bool refute_atoms(solver *s) {
  lin_system *system = &s->system;
  system->columns = s->used.columns;
  system->count = 0;
  system->refuted = false;
  lin_row row;
  for (int c = 0; c < s->used.columns; c++) {
    const lin_variable *variable = s->columns[c].variable;
    for (int sign = -1; sign <= 1; sign += 2) {
      lin_wide bound = sign > 0 ? variable->least : variable->greatest;
      if (!lin_fits(bound, 62)) continue;
      start_row(s, &row, -sign * bound, s->columns[c].reasons, false);
      row.factors[c] = sign;
      lin_add_row(system, &row);
    }
  }
  for (const claim *atom = s->atoms; atom < s->atoms + s->used.atoms; atom++) {
    const lin_form *form = atom->fact->form;
    start_row(s, &row, form->constant, atom->reasons, atom->fact->kind == LIN_ZERO);
    for (const lin_term *term = form->terms; term < form->terms + form->count; term++)
      row.factors[*column_of(term->variable, priming(atom, term)) - 1] += term->factor;
    lin_add_row(system, &row);
  }
  s->effort -= ELIMINATION_EFFORT;
  return lin_refute(system);
}

/* Choices before `level` are already split. On success `reasons` has those that the refutation needs. */
static bool refute(solver *s, int level, uint64_t *reasons) {
  if (s->effort <= 0) return false;
  if (refute_atoms(s)) {
    *reasons = s->system.reasons;
    return true;
  }
  if (level == s->used.choices) return false;
  claim choice = s->choices[level];
  uint64_t this_choice = (uint64_t)1 << level, all_cases = choice.reasons;
  for (int side = 0; side < 2; side++) {
    struct counts earlier = s->used;
    assume(s, (claim){side ? choice.fact->right : choice.fact->left, choice.primed, this_choice});
    bool refuted = refute(s, level + 1, reasons);
    retract(s, earlier);
    if (!refuted || !(*reasons & this_choice)) return refuted;
    all_cases |= *reasons & ~this_choice;
  }
  *reasons = all_cases;
  return true;
}

bool lin_impossible(const lin_fact *fact) {
  if (!fact || fact == &lin_never) return fact != NULL;
  solver s;
  s.used = (struct counts){0};
  s.effort = EFFORT;
  assume(&s, (claim){.fact = fact});
  uint64_t reasons;
  bool refuted = refute(&s, 0, &reasons);
  retract(&s, (struct counts){0});
  return refuted;
}
