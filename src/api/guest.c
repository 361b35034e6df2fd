#include "api/guest.h"

#include "parallel/startup.h"
#include "store/reader.h"

/* The host's locale may write numbers with commas, and its GSL handler may abort. */
HostSettings guest_enter(void)
{
    HostSettings settings = {.own_locale = newlocale(LC_NUMERIC_MASK, "C", duplocale(uselocale(NULL)))};
    settings.host_locale = uselocale(settings.own_locale);
    settings.gsl_handler = gsl_set_error_handler_off();
    sigaction(SIGXFSZ, NULL, &settings.on_large_file);
    store_start();
    return settings;
}

void guest_leave(const HostSettings *settings)
{
    sigaction(SIGXFSZ, &settings->on_large_file, NULL);
    gsl_set_error_handler(settings->gsl_handler);
    uselocale(settings->host_locale);
    freelocale(settings->own_locale);
}

/* A lone Open MPI marks the environment as its own, and an mpirun that the host starts later then refuses to run. */
static void unset_new_variables(char **before)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (!g_environ_getenv(before, *name))
            g_unsetenv(*name);
}

bool guest_start_mpi(void)
{
    int started = 0;
    MPI_Initialized(&started);
    if (started)
        return false;
    struct sigaction actions[SIGSYS + 1];
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &actions[number]);
    g_auto(GStrv) environment = g_get_environ();
    const bool alone = startup_is_alone();
    store_start();                    /* before MPI, so that MPI_Finalize leaves HDF5 alone */
    startup_mpi(MPI_THREAD_MULTIPLE); /* the likelihood may use MPI too */
    if (alone)
        unset_new_variables(environment);
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, &actions[number], NULL);
    return true;
}

void guest_finish_mpi(void)
{
    int finished = 0;
    MPI_Finalized(&finished);
    if (!finished)
        MPI_Finalize();
}

int guest_world(void)
{
    return MPI_Comm_c2f(MPI_COMM_WORLD);
}

Team guest_place(int handle)
{
    Team team = {0};
    MPI_Comm_rank(MPI_Comm_f2c(handle), &team.rank);
    MPI_Comm_size(MPI_Comm_f2c(handle), &team.size);
    return team;
}

Comm *guest_comm(int handle)
{
    return comm_new(MPI_Comm_f2c(handle));
}
