#pragma once

#include <glia/archive.hpp>
#include <glia/autodiff.hpp>
#include <glia/cell.hpp>
#include <glia/compile.hpp>
#include <glia/config.hpp>
#include <glia/context.hpp>
#include <glia/custom.hpp>
#include <glia/data.hpp>
#include <glia/files.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/optim.hpp>
#include <glia/random.hpp>
#include <glia/tensor.hpp>
#include <glia/tensor_map.hpp>
