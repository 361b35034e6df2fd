/* Fields of CSV and of text chains. */
#pragma once

#include <glib.h>

/* Room for any number that field_number writes. */
#define FIELD_NUMBER_SIZE 32

/* Writes up to 17 digits, which read back as the very same double, and returns the end. Adds no terminator. */
char *field_number(char *into, double value);

/* Appends a CSV field that a spreadsheet shows as this text, and never takes for a formula. */
void field_append_text(GString *line, const char *text);
