// What the fragments of code in the docs take for granted. They are compiled, and not linked.
#pragma once

#include <glia/glia.hpp>
#include <glia/mpi.hpp>
#include <glia/testing.hpp>

#include <iostream>

using namespace glia;

extern nn::Module model, potential;
extern Tensor x, y, tokens, whole, kernel, fields, sums;
extern Tensor energy, true_energy, force, true_force, positions, senders, receivers;
extern std::vector<std::pair<Tensor, Tensor>> batches;
extern Dataset data;
extern nn::Loss loss;
extern dist::Communicator world;
extern std::int64_t rows, columns;
extern float* device_pointer;
extern void* stream;

nn::Sequential make_model();
Tensor step(const Tensor& inputs, const Tensor& targets);
