#include "api/guest.h"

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
