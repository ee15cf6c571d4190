/* The words of the tile IR's text form, shared by its printer, its parser and its verifier. */
#ifndef PTOC_IR_TILE_SPELLING_H
#define PTOC_IR_TILE_SPELLING_H

#include "ptoc/tile.h"

/* Each is indexed by its enum, and ends in NULL. */
extern const char *const ptoc_step_words[];
extern const char *const ptoc_memory_words[];
extern const char *const ptoc_pipe_words[];
extern const char *const ptoc_layout_words[];
extern const char *const ptoc_pad_words[];
extern const char *const ptoc_route_words[];

/* A word that sets one field of `ptoc_modifiers`. */
typedef struct {
    const char *word;
    size_t offset, size;
    int value;
} ptoc_modifier_word;

extern const ptoc_modifier_word ptoc_modifier_words[]; /* up to a NULL word */

bool ptoc_has_modifier(const ptoc_modifiers *modifiers, const ptoc_modifier_word *word);
void ptoc_set_modifier(ptoc_modifiers *modifiers, const ptoc_modifier_word *word);

/* The layout that a tile in this memory has unless it says otherwise. In L0 it is the only one. */
ptoc_layout ptoc_usual_layout(ptoc_arch arch, ptoc_memory memory);

#endif
