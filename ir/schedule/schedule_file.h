/* Schedules as text that people edit and commit. docs/performance.md describes the format. */
#ifndef PTOC_IR_SCHEDULE_SCHEDULE_FILE_H
#define PTOC_IR_SCHEDULE_SCHEDULE_FILE_H

#include "ptoc/schedule.h"

/* Gives the schedule the choices of a text from ptoc_plain_text. Reports what is wrong and returns false. */
bool ptoc_read_schedule(ptoc_context *context, const ptoc_source *source, ptoc_schedule *schedule);

/* The choices that passes asked for, each with its effective value and its options. */
void ptoc_print_schedule(ptoc_text *text, const ptoc_schedule *schedule, const char *kernel);

/* Once the passes have run: warns of each entry of the file that they adjusted or did not ask for. A schedule for
 * another kernel and a misspelt choice are errors. With a NULL `kernel`, a part of the program was built, and the
 * entries for the rest are passed over. */
bool ptoc_check_schedule_fits(ptoc_context *context, const ptoc_schedule *schedule, const char *kernel);

#endif
