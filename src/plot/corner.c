#include "plot/contour.h"
#include "plot/profile.h"

/* Contours are drawn from at most this many draws of a run, evenly spaced: more would not move them by a line's width.
 * With many quantities and runs there are fewer, so that all of them together take no more than 32 MB. */
#define MAX_CONTOUR_DRAWS 250000
#define MAX_HELD_VALUES 8000000

/* More filled regions than this, one over another, cannot be told apart. */
#define MAX_FILLED_RUNS 4

/* Panels narrower than this, in points, have the labels of their ticks slanted. */
#define SLANT_BELOW 88.0

/* With more rows than this the edges are far away, so each column is also named at its top. */
#define MAX_UNHEADED 8

/* The margin that a title needs, in units of its font size. */
#define TITLE_ROOM 1.6

typedef struct {
    Figure *figure;
    size_t count, runs;
    Picks picks[PLOT_MAX_RUNS];
    PlotMarginal *profiles; /* [subject][run] */
    GPtrArray *shares;      /* [subject][run]; NULL where it does not vary */
    PlotAxis *axes;
    Box first;           /* the top left panel */
    Position title_gaps; /* of the outer panels */
} Corner;

static void corner_clear(Corner *corner)
{
    for (size_t r = 0; r < corner->runs; r++)
        picks_clear(&corner->picks[r]);
    g_ptr_array_unref(corner->shares);
    g_free(corner->profiles);
    g_free(corner->axes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Corner, corner_clear)

static bool read_run(Corner *corner, size_t run, GError **error)
{
    const Samples *samples = corner->figure->request->runs[run];
    const size_t most = MIN(MAX_CONTOUR_DRAWS, MAX_HELD_VALUES / (corner->count * corner->runs));
    corner->picks[run] = picks_choose(&samples->rows[DRAWS_POSTERIOR], most, false);
    g_autoptr(Profiler) profiler = profiler_new(samples);
    for (size_t s = 0; s < corner->count; s++) {
        PlotMarginal *profile = &corner->profiles[s * corner->runs + run];
        if (!profiler_run(profiler, figure_subject(corner->figure, s)->columns[run], profile, error))
            return false;
        if (profile->varies)
            corner->shares->pdata[s * corner->runs + run] = profiler_shares(profiler, profile, &corner->picks[run]);
    }
    return true;
}

/* A large figure is first seen whole, when only its titles can be read. */
static double title_font(const Corner *corner)
{
    return CLAMP(corner->count * corner->first.width / 100, TITLE_FONT, 1.6 * TITLE_FONT);
}

static Panel corner_panel(const Corner *corner, size_t row, size_t column)
{
    const Box first = corner->first;
    const bool diagonal = row == column;
    return (Panel){
        .canvas = corner->figure->canvas,
        .box = {first.x + column * first.width, first.y + row * first.height, first.width, first.height},
        .x = corner->axes[column],
        .y = diagonal ? (PlotAxis){.range = PROFILE_HEIGHTS} : corner->axes[row],
        .x_marks = row + 1 == corner->count ? MARKS_LABELLED : MARKS_TICKS,
        .y_marks = diagonal ? MARKS_NONE
                   : column ? MARKS_TICKS
                            : MARKS_LABELLED,
        .abutting = true,
        .x_overhung = column + 1 < corner->count && corner->axes[column + 1].bounded,
        .y_overhung = row > 1 && corner->axes[row - 1].bounded,
        .slanted = first.width < SLANT_BELOW,
        .title_font = title_font(corner),
        .title_gaps = corner->title_gaps,
    };
}

/* A run's regions in one panel, on the canvas. They hold only within `box`, past which lie its hard bounds. */
typedef struct {
    GArray *outlines[CREDIBLE_REGIONS];
    Box box;
    size_t run;
} Regions;

static Regions find_regions(const Corner *corner, const Panel *panel, size_t row, size_t column, size_t run)
{
    const size_t across = column * corner->runs + run, up = row * corner->runs + run;
    const Cloud cloud = {corner->shares->pdata[across], corner->shares->pdata[up], corner->picks[run].weights,
                         corner->picks[run].count};
    g_autoptr(Surface) surface = cloud.x && cloud.y ? surface_new(cloud) : NULL;
    if (!surface)
        return (Regions){0};
    const Range x = corner->profiles[across].range, y = corner->profiles[up].range;
    const Position top_left = panel_point(panel, x.low, y.high), bottom_right = panel_point(panel, x.high, y.low);
    Regions regions = {.run = run,
                       .box = {top_left.x, top_left.y, bottom_right.x - top_left.x, bottom_right.y - top_left.y}};
    for (int i = 0; i < CREDIBLE_REGIONS; i++) {
        GArray *outline = contour_trace(surface, contour_surface_level(surface, credible_shares[i]));
        for (Position *point = (Position *)outline->data; point < (Position *)outline->data + outline->len; point++)
            *point = panel_point(panel, x.low + point->x * (x.high - x.low), y.low + point->y * (y.high - y.low));
        regions.outlines[i] = outline;
    }
    return regions;
}

static Colour region_colour(size_t run, int region)
{
    return colour_tint(palette_colour(run), region ? 0.8 : 0.33);
}

/* With an opacity of zero it draws the outlines, and otherwise the fills. */
static void paint_regions(const Corner *corner, const Regions *regions, double opacity)
{
    Canvas *canvas = corner->figure->canvas;
    canvas_clip(canvas, regions->box);
    for (int i = 0; i < CREDIBLE_REGIONS; i++) {
        Style style = {.stroke = palette_colour(regions->run), .width = 0.6};
        if (opacity > 0)
            style = (Style){.fill = colour_with_opacity(region_colour(regions->run, i), opacity)};
        else if (corner->runs > MAX_FILLED_RUNS)
            style = palette_line(regions->run);
        canvas_path(canvas, (Position *)regions->outlines[i]->data, regions->outlines[i]->len, style);
    }
    canvas_unclip(canvas);
}

static int compare_sizes(const void *a, const void *b)
{
    const Box first = ((const Regions *)a)->box, second = ((const Regions *)b)->box;
    return (first.width * first.height < second.width * second.height) -
           (first.width * first.height > second.width * second.height);
}

/* Small regions go over large ones, and every outline over every fill, so that no run hides another. */
static void draw_joint(const Corner *corner, const Panel *panel, size_t row, size_t column)
{
    Regions regions[PLOT_MAX_RUNS];
    for (size_t r = 0; r < corner->runs; r++)
        regions[r] = find_regions(corner, panel, row, column, r);
    qsort(regions, corner->runs, sizeof *regions, compare_sizes);
    canvas_clip(panel->canvas, panel->box);
    for (size_t r = 0; r < corner->runs && corner->runs <= MAX_FILLED_RUNS; r++)
        if (regions[r].outlines[0])
            paint_regions(corner, &regions[r], r ? 0.8 : 1);
    for (size_t r = 0; r < corner->runs; r++) {
        if (regions[r].outlines[0])
            paint_regions(corner, &regions[r], 0);
        for (int i = 0; i < CREDIBLE_REGIONS; i++)
            g_clear_pointer(&regions[r].outlines[i], g_array_unref);
    }
    canvas_unclip(panel->canvas);
    panel_vertical(panel, subject_mark(figure_subject(corner->figure, column), panel->x.range), guide_style);
    panel_horizontal(panel, subject_mark(figure_subject(corner->figure, row), panel->y.range), guide_style);
}

static double usual_side(size_t count)
{
    return count <= 2 ? 135 : count <= 4 ? 105 : count <= MAX_UNHEADED ? 80 : 60;
}

/* Sets the panels' size and the margins, which depend on each other through the ticks, and returns the figure's size.
 */
static Position lay_out(Corner *corner, double top)
{
    const double edge = 5, width = 72 * corner->figure->request->inches;
    corner->title_gaps = (Position){0, 4 * TICK_FONT};
    for (int pass = 0; pass < 2; pass++) {
        const double room = width - corner->title_gaps.y - TITLE_ROOM * title_font(corner) - 2 * edge;
        corner->first.width = width > 0 ? fmax(room / corner->count, 20) : usual_side(corner->count);
        corner->first.height = corner->first.width;
        corner->title_gaps = (Position){0, 0};
        for (size_t s = 0; s < corner->count; s++) {
            const Panel bottom = corner_panel(corner, corner->count - 1, s), left = corner_panel(corner, s, 0);
            corner->title_gaps = (Position){fmax(corner->title_gaps.x, panel_label_depths(&bottom).x),
                                            fmax(corner->title_gaps.y, panel_label_depths(&left).y)};
        }
    }
    const double title = TITLE_ROOM * title_font(corner);
    corner->first.x = edge + title + corner->title_gaps.y;
    corner->first.y = edge + top + (corner->count > MAX_UNHEADED ? title_font(corner) : 0);
    const double side = corner->count * corner->first.width;
    return (Position){fmax(corner->first.x + side + edge, width),
                      corner->first.y + side + corner->title_gaps.x + title + 2};
}

static Style key_style(size_t run)
{
    return (Style){.fill = region_colour(run, CREDIBLE_REGIONS - 1), .stroke = palette_colour(run), .width = 0.6};
}

/* The legend goes in the empty upper triangle, or above the panels if that has no room. */
static bool open_with_legend(Corner *corner, GError **error)
{
    Figure *figure = corner->figure;
    figure_add_run_keys(figure, corner->runs > MAX_FILLED_RUNS || corner->count == 1 ? palette_line : key_style);
    Position size = lay_out(corner, 0);
    const double side = corner->first.width, inset = 6;
    double font = fmax(fmin(TITLE_FONT, side / 11), corner->count * side / 70);
    const Position needed = figure_legend(figure, (Box){0, 0, INFINITY, INFINITY}, font);
    const double room = (corner->count - ceil((needed.y + inset) / side)) * side - 2 * inset;
    font *= fmin(1, room / needed.x);
    Box box = {size.x - inset - fmin(needed.x, room), corner->first.y, INFINITY, INFINITY};
    if (figure->legend->len && !(font >= TICK_FONT)) {
        font = TICK_FONT;
        box = (Box){corner->first.x, 4, size.x - corner->first.x - inset, 0};
        size = lay_out(corner, figure_legend(figure, box, font).y + 2);
    }
    if (!figure_open(figure, size, error))
        return false;
    figure_legend(figure, box, font);
    return true;
}

static void draw_panels(const Corner *corner)
{
    for (size_t row = 0; row < corner->count; row++) {
        for (size_t column = 0; column < row; column++) {
            const Panel panel = corner_panel(corner, row, column);
            draw_joint(corner, &panel, row, column);
            panel_frame(&panel);
        }
        const Subject *subject = figure_subject(corner->figure, row);
        const Panel panel = corner_panel(corner, row, row);
        profiles_draw(&panel, subject, corner->profiles + row * corner->runs, corner->runs);
        panel_frame(&panel);
        const Box box = panel.box;
        const TextStyle heading = {
            {box.x + box.width / 2, box.y - 0.45 * panel.title_font}, panel.title_font, 0.5, 0, box.width - 4, INK};
        if (corner->count > MAX_UNHEADED)
            canvas_label(panel.canvas, subject->label, heading);
    }
}

static bool draw_corner(Figure *figure, GError **error)
{
    const size_t count = figure->subjects->len, runs = figure->request->run_count;
    g_auto(Corner) corner = {
        .figure = figure,
        .count = count,
        .runs = runs,
        .profiles = g_new(PlotMarginal, count * runs),
        .shares = g_ptr_array_new_with_free_func(g_free),
        .axes = g_new(PlotAxis, count),
    };
    g_ptr_array_set_size(corner.shares, (int)(count * runs));
    for (size_t r = 0; r < runs; r++)
        if (!read_run(&corner, r, error))
            return false;
    for (size_t s = 0; s < count; s++)
        corner.axes[s] = profiles_axis(figure_subject(figure, s), corner.profiles + s * runs, runs);
    if (!open_with_legend(&corner, error))
        return false;
    draw_panels(&corner);
    return true;
}

const PlotKind plot_corner = {.name = "corner", .usual = 32, .most = 64, .draw = draw_corner};
