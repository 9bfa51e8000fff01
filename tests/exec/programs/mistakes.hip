// Each argument names a mistake to make. The tests find the line to be reported by its comment.
#include "check.h"
#include <assert.h>
#include <string.h>
#include <unistd.h>

__global__ void fill(float *data, int count) {
    int i = global_id();
    if (i <= count)
        data[i] = i;  // the store
}

__global__ void insist(int value) {
    assert(value == 42);  // the assertion
}

__global__ void swap_without_barrier(float *data) {
    __shared__ float shared[128];
    shared[threadIdx.x] = threadIdx.x;
    data[threadIdx.x] = shared[127 - threadIdx.x];  // the race
}

float *registered(int count) {
    alignas(4096) static float pages[2048];
    void *on_device;
    HIP(hipHostRegister(pages + 4, count * sizeof(float), 0));
    HIP(hipHostGetDevicePointer(&on_device, pages + 4, 0));
    return (float *)on_device;
}

int main(int, char **argv) {
    auto is = [&](const char *mistake) { return !strcmp(argv[1], mistake); };
    // 1024 floats end at the end of a page, and there is a neighbour on each side.
    int count = is("overrun-of-a-page") ? 1024 : 1000;
    float *data;
    device_array<float>(count);
    if (is("overrun-of-pinned"))
        HIP(hipHostMalloc(&data, count * sizeof(float)));
    else if (is("overrun-of-managed"))
        HIP(hipMallocManaged(&data, count * sizeof(float)));
    else if (is("overrun-of-registered"))
        data = registered(count);
    else
        HIP(hipMalloc(&data, count * sizeof(float)));  // the allocation
    device_array<float>(count);

    if (is("assertion")) {
        insist<<<1, 1>>>(41);
    } else if (is("race")) {
        swap_without_barrier<<<1, 128>>>(data);
    } else if (is("use-after-free")) {
        fill<<<1, 1>>>(data, 0);
        HIP(hipFree(data));  // the free
        fill<<<1, 1>>>(data, 0);
    } else if (is("wild")) {
        fill<<<1, 1>>>(data + (1ll << 40), 0);
    } else {
        for (int again = 0; again < 3; again++) fill<<<5, 256>>>(data, count);
    }
    if (is("overrun-and-exit")) return 0;
    (void)hipDeviceSynchronize();
    float last = 0;
    (void)hipMemcpy(&last, data + count - 1, sizeof last, hipMemcpyDefault);
    printf("went on to %g\n", last);
    fflush(stdout);
    if (is("overrun-and-leave")) _exit(0);
    return is("overrun-and-fail") ? 7 : 0;
}
