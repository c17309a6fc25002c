#pragma once

#include <glia/optim/gradients.hpp>
#include <glia/optim/optimizers.hpp>
#include <glia/optim/schedules.hpp>
