#include "engine/chain.h"

void tally_add(Tally *total, const Tally *part)
{
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        total->outcomes[outcome] += part->outcomes[outcome];
    total->transitions += part->transitions;
    total->divergences += part->divergences;
    total->acceptance += part->acceptance;
    total->cost += part->cost;
}

void tally_add_points(Tally *total, const Points *points)
{
    for (size_t row = 0; row < points_count(points); row++) {
        if (!points_is_evaluated(points, row))
            continue;
        total->outcomes[points_outcome(points, row)]++;
        total->cost += points_cost(points, row);
        total->transitions++;
    }
}

int64_t tally_calls(const Tally *tally)
{
    int64_t calls = 0;
    for (int outcome = OUTCOME_EVALUATED; outcome < OUTCOME_COUNT; outcome++)
        calls += tally->outcomes[outcome];
    return calls;
}

void chain_init(Chain *chain, const Target *target, uint64_t seed, int number, int chains)
{
    *chain = (Chain){.rejected = g_array_new(FALSE, FALSE, sizeof(double))};
    walker_init(&chain->walker, target, seed, number);
    batches_init(&chain->batches, schema_columns_through(target->schema, ROLE_DERIVED), chains);
}

static void chain_clear(Chain *chain)
{
    walker_clear(&chain->walker);
    g_array_unref(chain->rejected);
    batches_clear(&chain->batches);
    g_free(chain->request);
}

static void pack_walker(Chain *chain, const Target *target, Pack *pack)
{
    Walker *walker = &chain->walker, shared = *walker;
    const size_t length = shared.scratch_length -= chain->private_length;
    shared.scratch = pack->reading || !length ? NULL : shared.scratch;
    walker_pack(&shared, target, pack);
    PACK(pack, chain->keeps_private);
    if (!pack->reading)
        return;
    if (chain->keeps_private && chain->private_length && shared.scratch_length == length) {
        for (size_t i = 0; i < length; i++)
            walker->scratch[i] = shared.scratch[i];
        walker->random = shared.random;
        g_free(shared.scratch);
    } else {
        g_free(walker->scratch);
        *walker = shared;
        chain->private_length = 0;
    }
}

void chain_pack_private(Chain *chain, Pack *pack)
{
    Walker *walker = &chain->walker;
    size_t length = walker->scratch_length;
    if (pack->reading ? !pack->left : !chain->private_length)
        return;
    PACK(pack, length);
    PACK(pack, chain->private_length);
    walker_resize_scratch(walker, length);
    pack_memory(pack, walker->scratch + length - chain->private_length, chain->private_length * sizeof(double));
}

size_t chain_private_size(const Kernel *kernel)
{
    return kernel->private_length ? 2 * sizeof(size_t) + kernel->private_length * sizeof(double) : 0;
}

void chain_pack(Chain *chain, const Target *target, Pack *pack)
{
    pack_walker(chain, target, pack);
    PACK(pack, chain->round);
    PACK(pack, chain->frozen);
    pack_array(pack, chain->rejected);
    PACK(pack, chain->stored);
    PACK(pack, chain->unstored);
    PACK(pack, chain->is_waiting);
    if (!chain->is_waiting)
        return;
    chain->request = chain->request ?: g_malloc0(target->point_size);
    pack_memory(pack, chain->request->theta, target->dim * sizeof(double));
    PACK(pack, chain->request_weight);
}

Chain *chains_new(const Target *target, uint64_t seed, int count)
{
    Chain *chains = g_new(Chain, count);
    for (int c = 0; c < count; c++)
        chain_init(&chains[c], target, seed, c, count);
    return chains;
}

void chains_free(Chain *chains, int count)
{
    for (int c = 0; c < count; c++)
        chain_clear(&chains[c]);
    g_free(chains);
}

void chain_begin_round(Chain *chain, bool keep_scratch)
{
    chain->round = (Tally){0};
    g_array_set_size(chain->rejected, 0);
    g_free(g_array_steal(chain->walker.samples, NULL));
    chain->keeps_private &= keep_scratch;
    if (!keep_scratch)
        walker_resize_scratch(&chain->walker, 0);
}

static size_t rejected_room(const Target *target)
{
    const size_t points = target->tolerates_nan ? 64 : 1;
    return (points + 1) * (1 + target->dim); /* the first may be a wall */
}

void chain_count(Chain *chain, const Target *target, const Evaluation *evaluation)
{
    chain->round.outcomes[evaluation->outcome]++;
    chain->round.cost += evaluation->cost;
    const bool is_wall = target->plugins && evaluation->outcome == OUTCOME_EVALUATED &&
                         evaluation->point->log_likelihood == -INFINITY && !chain->rejected->len;
    if ((evaluation->outcome <= OUTCOME_EVALUATED && !is_wall) || chain->rejected->len >= rejected_room(target))
        return;
    const double outcome = evaluation->outcome;
    g_array_append_val(chain->rejected, outcome);
    g_array_append_vals(chain->rejected, evaluation->point->theta, target->dim);
}

size_t chain_growth(const Target *target)
{
    return (rejected_room(target) + target->dim + 1) * sizeof(double);
}

Walker *chains_lend_walkers(const Chain *chains, int count)
{
    Walker *walkers = g_new(Walker, count);
    for (int c = 0; c < count; c++)
        walkers[c] = chains[c].walker;
    return walkers;
}

void chains_take_walkers(Chain *chains, int count, Walker *walkers)
{
    for (int c = 0; c < count; c++)
        chains[c].walker = walkers[c];
    g_free(walkers);
}
