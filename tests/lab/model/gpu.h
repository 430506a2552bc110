// What the stand-in for the CUDA driver tells the modelled adapters. Its dma-buf is a file that holds one of these.
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct gpu_memory {
    uint64_t from, size;
    uint64_t shift; // From its addresses, which fault, to its bytes.
    double ns_per_byte;
    bool is_blocked;
};

// NULL for host memory. This stands for what nvidia-peermem asks the GPU's driver.
const struct gpu_memory *model_gpu_memory(uint64_t address, uint64_t size);
