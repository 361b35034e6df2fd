#include "base/error.h"

GQuark error_domain(void)
{
    return g_quark_from_static_string("mcmc-error");
}

bool(fail_input)(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(MCMC_ERROR, EXIT_BAD_INPUT, format, arguments));
    va_end(arguments);
    return false;
}

bool(fail_running)(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(MCMC_ERROR, EXIT_FAILED, format, arguments));
    va_end(arguments);
    return false;
}

ExitStatus error_status(const GError *error)
{
    return error->domain == MCMC_ERROR ? (ExitStatus)error->code : EXIT_FAILED;
}
