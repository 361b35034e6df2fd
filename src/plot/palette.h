/* Colours that readers with any common kind of colour blindness can tell apart. */
#pragma once

#include "plot/canvas.h"

#define PALETTE_SIZE 8

#define INK 0x000000FFU
#define GUIDE_GREY 0x555555FFU
#define TRACE_GREY 0xB4B4B4FFU
#define SHADE_GREY 0xE9E9E9FFU

Colour palette_colour(size_t index);

/* A solid line for the first run, and dashes of their own for the others, so that they differ in black and white. */
Style palette_line(size_t index);

/* From dark to light as `share` goes from 0 to 1. */
Colour palette_gradient(double share);

/* `share` of `colour`, and the rest white. */
Colour colour_tint(Colour colour, double share);
Colour colour_with_opacity(Colour colour, double opacity);
