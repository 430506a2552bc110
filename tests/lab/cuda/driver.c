// A stand-in for libcuda.so.1, with the calls that RDMA needs. It is compiled against NVIDIA's own cuda.h.
// An allocation's address cannot be read or written. Its bytes lie `shift` further on, for copies and modelled adapters.
#define _GNU_SOURCE
#include "../model/gpu.h"
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The real driver aligns small allocations to no more than this.
enum { MAX_GPUS = 32, PAGE = 4096, ALIGNMENT = 512 };

// One line of the host's file `gpus`.
static struct CUctx_st {
    char address[16], gpudirect[16];
    double ns_per_byte;
} gpus[MAX_GPUS];

static struct allocation {
    struct gpu_memory memory;
    CUcontext gpu;
    struct allocation *next;
} *allocations;

static int gpu_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local CUcontext current;

static void read_gpus(void) {
    char host[64], name[128];
    gethostname(host, sizeof host);
    snprintf(name, sizeof name, "/run/model-cluster/hosts/%s/gpus", host);
    FILE *file = fopen(name, "r");
    for (CUcontext gpu = gpus; file && gpu < gpus + MAX_GPUS; gpu++)
        gpu_count += fscanf(file, "%15s %15s %lf", gpu->address, gpu->gpudirect, &gpu->ns_per_byte) == 3;
    if (file) fclose(file);
}

CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (!visible || *visible) pthread_once(&once, read_gpus);
    return gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) error == code ? #code:
    *name = NAME(CUDA_ERROR_INVALID_VALUE) NAME(CUDA_ERROR_NO_DEVICE) NAME(CUDA_ERROR_INVALID_DEVICE)
        NAME(CUDA_ERROR_INVALID_CONTEXT) NAME(CUDA_ERROR_NOT_SUPPORTED) NAME(CUDA_ERROR_OUT_OF_MEMORY) NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *address) {
    for (*device = 0; *device < gpu_count; ++*device)
        if (!strcasecmp(gpus[*device].address, address)) return CUDA_SUCCESS;
    return gpu_count ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_NOT_INITIALIZED;
}

static bool has_dma_buf(CUcontext gpu) { return strcmp(gpu->gpudirect, "peermem") && strcmp(gpu->gpudirect, "unusable"); }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    if (device < 0 || device >= gpu_count) return CUDA_ERROR_INVALID_DEVICE;
    if (attribute != CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) return CUDA_ERROR_INVALID_VALUE;
    return *value = has_dma_buf(&gpus[device]), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    if (device < 0 || device >= gpu_count) return CUDA_ERROR_INVALID_DEVICE;
    return *context = &gpus[device], CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuCtxSynchronize(void) { return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    size_t shift = (ALIGNMENT + size + PAGE - 1) & -PAGE;
    char *pages = mmap(NULL, 2 * shift, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + shift, shift, PROT_READ | PROT_WRITE)) return CUDA_ERROR_OUT_OF_MEMORY;
    memset(pages + shift, 0xa5, shift); // A GPU's memory is not cleared.
    *address = (CUdeviceptr)pages + ALIGNMENT;
    struct allocation *new = malloc(sizeof *new);
    pthread_mutex_lock(&lock);
    *new = (struct allocation){{*address, size, shift, current->ns_per_byte, !strcmp(current->gpudirect, "blocked")},
                               current, allocations};
    allocations = new;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

// The lock must be held.
static struct allocation **link_to(uint64_t address, uint64_t size) {
    struct allocation **link = &allocations;
    while (*link && (address < (*link)->memory.from || address + size > (*link)->memory.from + (*link)->memory.size))
        link = &(*link)->next;
    return link;
}

static struct allocation *find(uint64_t address, uint64_t size) {
    pthread_mutex_lock(&lock);
    struct allocation *found = *link_to(address, size);
    pthread_mutex_unlock(&lock);
    return found;
}

const struct gpu_memory *model_gpu_memory(uint64_t address, uint64_t size) {
    struct allocation *found = find(address, size);
    return found ? &found->memory : NULL;
}

CUresult cuMemFree(CUdeviceptr address) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&lock);
    struct allocation **link = link_to(address, 1), *found = *link && (*link)->memory.from == address ? *link : NULL;
    if (found) *link = found->next;
    pthread_mutex_unlock(&lock);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    munmap((void *)(address - ALIGNMENT), 2 * found->memory.shift);
    return free(found), CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    bool is_valid = attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && *(const unsigned *)value <= 1 && find(address, 1);
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

#define WITH_BYTES(address, size, action)                \
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;     \
    struct allocation *found = find(address, size);      \
    if (!found) return CUDA_ERROR_INVALID_VALUE;         \
    void *bytes = (void *)(address + found->memory.shift); \
    return action, CUDA_SUCCESS

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) { WITH_BYTES(to, size, memset(bytes, value, size)); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { WITH_BYTES(to, size, memcpy(bytes, from, size)); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { WITH_BYTES(from, size, memcpy(to, bytes, size)); }

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type,
                                       unsigned long long flags) {
    struct allocation *found = find(address, size);
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (!found || (address | size) % PAGE || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!has_dma_buf(found->gpu)) return CUDA_ERROR_NOT_SUPPORTED;
    struct gpu_memory range = found->memory;
    range.from = address, range.size = size;
    int file = *(int *)handle = memfd_create("dma-buf", MFD_CLOEXEC);
    return write(file, &range, sizeof range) == sizeof range ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}
