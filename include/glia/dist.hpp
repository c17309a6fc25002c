#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/dist/data_parallel.hpp>
#include <glia/dist/grid.hpp>
#include <glia/dist/pipeline.hpp>
#include <glia/dist/sharded.hpp>
