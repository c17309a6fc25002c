#pragma once

/// Exports a name that is not part of the API, for Glia's own plug-ins and tests.
#define GLIA_PRIVATE_API __attribute__((visibility("default")))
