#include "plot/palette.h"

/* Okabe and Ito's, with Tol's wine in place of their yellow, which is lost as a thin line on white. */
static const Colour colours[PALETTE_SIZE] = {0x0072B2FF, 0xD55E00FF, 0x009E73FF, 0xCC79A7FF,
                                             0xE69F00FF, 0x56B4E9FF, 0x882255FF, 0x222222FF};

/* Evenly spaced along viridis, by van der Walt and Smith. */
static const Colour gradient[] = {0x440154FF, 0x472D7BFF, 0x3B528BFF, 0x2C728EFF, 0x21918CFF,
                                  0x28AE80FF, 0x5EC962FF, 0xADDC30FF, 0xFDE725FF};

static Colour mix(Colour from, Colour to, double share)
{
    Colour mixed = 0;
    for (int shift = 0; shift < 32; shift += 8)
        mixed |= (Colour)lrint((from >> shift & 0xFF) * (1 - share) + (to >> shift & 0xFF) * share) << shift;
    return mixed;
}

Colour palette_colour(size_t index)
{
    return colours[index % PALETTE_SIZE];
}

Style palette_line(size_t index)
{
    static const double dashes[] = {0, 5, 1.3, 9};
    return (Style){.stroke = palette_colour(index), .width = 1.3, .dash = dashes[index % 4], .gap = 1.6};
}

Colour palette_gradient(double share)
{
    const size_t last = G_N_ELEMENTS(gradient) - 1;
    const double place = fmin(fmax(share, 0), 1) * last;
    const size_t below = MIN((size_t)place, last - 1);
    return mix(gradient[below], gradient[below + 1], place - below);
}

Colour colour_tint(Colour colour, double share)
{
    return mix(0xFFFFFFFF, colour, share);
}

Colour colour_with_opacity(Colour colour, double opacity)
{
    return (colour & ~0xFFU) | (Colour)lrint(255 * opacity);
}
