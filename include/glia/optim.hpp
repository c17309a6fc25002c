#pragma once

#include <glia/optim/averaging.hpp>
#include <glia/optim/gradients.hpp>
#include <glia/optim/optimizers.hpp>
#include <glia/optim/rule.hpp>
#include <glia/optim/schedules.hpp>
