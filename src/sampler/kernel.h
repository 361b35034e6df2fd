/* A kernel moves a walker. It asks for one point at a time and is told the result, so that the caller can batch the
 * points of many walkers and stop between any two calls. All that it learns comes from outside, as its tuning. */
#pragma once

#include "base/pack.h"
#include "model/target.h"

/* All that a chain needs to go on. It may be saved and moved to another rank even between an `ask` and its `tell`. */
typedef struct {
    int chain;
    Random random;
    Point *point;
    double *scratch; /* the kernel's own state, free of pointers, and zeros at first */
    size_t scratch_length;
    GArray *samples; /* doubles: this round's adaptation samples */
} Walker;

/* The record of one finished transition. */
typedef struct {
    double acceptance;
    /* NUTS only: */
    double energy, step_size;
    int steps, depth;
    bool diverged;
} Transition;

typedef struct Kernel Kernel;

typedef struct {
    const char *name;
    /* Builds the kernel from what its warm-up packed. */
    Kernel *(*open)(Target *target, Pack *tuning);
    void (*close)(Kernel *kernel);
    /* Writes theta into `request->point`. `request` arrives with a gradient buffer if the kernel needs one, with a
     * likelihood weight of 1, and with `from` at the walker's point. */
    void (*ask)(Kernel *kernel, Walker *walker, Evaluation *request);
    /* Takes the same request back, evaluated. Returns true, having filled `transition`, if that ended one. */
    bool (*tell)(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition);
    /* For a kernel that `foresees`, between an `ask` and its `tell`: writes the theta that will be asked for so many
     * transitions later, and returns true, if that owes nothing to the results in between. */
    bool (*foresee)(Kernel *kernel, const Walker *walker, int64_t transitions, double *theta);
} KernelType;

/* The first member of each kernel's own struct. */
struct Kernel {
    const KernelType *type;
    Target *target;
    size_t scratch_length; /* doubles */
    bool needs_gradient;
    bool foresees;
    size_t private_length; /* of the scratch, at its end: what no method reads, and so stays on the chain's rank */
};

/* Finds the type by name among `types`, which end in a NULL. NULL if there is none. */
Kernel *kernel_open(const KernelType *const *types, const char *name, Target *target, GBytes *tuning);
void kernel_close(Kernel *kernel);

void walker_init(Walker *walker, const Target *target, uint64_t seed, int chain);
void walker_clear(Walker *walker);
void walker_pack(Walker *walker, const Target *target, Pack *pack);

/* Keeps what fits of the scratch, and fills the rest with zeros. */
void walker_resize_scratch(Walker *walker, size_t length);

/* Room for `count` more doubles of adaptation samples. */
double *walker_sample(Walker *walker, size_t count);

/* Metropolis's rule. Draws one number, sets `*probability`, and treats NaN as a refusal. */
bool walker_accepts(Walker *walker, double log_ratio, double *probability);
