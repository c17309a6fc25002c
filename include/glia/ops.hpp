#pragma once

#include <glia/ops/activations.hpp>
#include <glia/ops/attention.hpp>
#include <glia/ops/creation.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/norms.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/ops/sorting.hpp>
#include <glia/ops/spatial.hpp>
