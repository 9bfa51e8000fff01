"""The built-in headers compute what OpenCL C and HIP say they do."""

import math
import re

import numpy as np
import pytest

import hsaref
from hsaref.compiler.prelude import INCLUDE
from tests import tools

OPENCL = {
    "abs(INT_MIN)": 2**31,
    "abs_diff((char)-128, (char)127)": 255,
    "add_sat((uchar)200, (uchar)100)": 255,
    "add_sat((int2)(1, INT_MIN), (int2)-5).y": -(2**31),
    "sub_sat(3u, 5u)": 0,
    "sub_sat((short)32000, (short)-32000)": 32767,
    "mad_sat(ULONG_MAX, 2ul, 0ul) == ULONG_MAX": 1,
    "mad_sat((char)-100, (char)2, (char)5)": -128,
    "hadd(UINT_MAX, UINT_MAX)": 2**32 - 1,
    "rhadd(-3, 0)": -1,
    "mul_hi(-2, 3)": -1,
    "mul_hi(1ul << 63, 6ul)": 3,
    "mad_hi(1u << 31, 4u, 1u)": 3,
    "mad24(-3, 4, 1)": -11,
    "clz((uchar)1) + 100 * clz(0u)": 3207,
    "ctz(8l) + 100 * ctz((short)0)": 1603,
    "popcount((char)-1)": 8,
    "rotate((uchar)0x81, (uchar)9)": 3,
    "upsample((char)-1, (uchar)2)": -254,
    "clamp((int4)(1, 5, 9, 0), 2, 7).z": 7,
    "min(-1, 1) + fmax(2.5f, NAN)": 1.5,
    "max((uint3)(1, 8, 3), 5u).y": 8,
    "mix((float2)(0, 2), (float2)(4, 6), 0.25f).y": 3,
    "step(1.0f, 0.5f) + 2 * sign(-3.0)": -2,
    "smoothstep(0.0f, 2.0f, 0.5f)": 0.15625,
    "degrees(M_PI)": 180,
    "round(-2.5f) * 10 + rint(2.5)": -28,
    "fdim(5.0f, 3.0f) + maxmag(-4.0f, 3.0f) + minmag(-4.0f, 1.0f)": -1,
    "ldexp((double2)(1, 3), 4).y": 48,
    "rsqrt(16.0) + sqrt((half)9)": 3.25,
    "({ float whole; float part = modf(-2.75f, &whole); whole * 10 + part; })": -20.75,
    "({ float2 whole; float2 part = fract((float2)(0, -2.75f), &whole); whole.y * 10 + part.y; })": -29.75,
    "({ int n; double part = frexp(48.0, &n); n + part; })": 6.75,
    "isnan((float2)(0, NAN)).y * 10 + isinf(INFINITY)": -9,
    "signbit(-0.0f) + isless((double2)1, (double2)2).x": 0,
    "select(1, 2, 5) * 10 + select((int2)1, (int2)2, (uint2)(5, 1u << 31)).x": 21,
    "select((float2)1, (float2)2, (int2)(0, -1)).y": 2,
    "bitselect(0xf0, 0x0f, 0x3c)": 0xCC,
    "any((int2)(0, -1)) * 10 + all((int2)(1, -1))": 10,
    "dot((float3)(1, 2, 3), (float3)(4, 5, 6)) + dot(2.0, 3.0)": 38,
    "cross((float4)(1, 0, 0, 9), (float4)(0, 1, 0, 9)).z": 1,
    "length((double2)(0x3p900, 0x4p900))": 5 * 2.0**900,
    "distance((double3)1, (double3)(3, 4, 7))": 7,
    "normalize((double4)2).w": 0.5,
    "shuffle((int4)(1, 2, 3, 4), (uint2)(7, 0)).x": 4,
    "shuffle2((int2)(1, 2), (int2)(3, 4), (uint2)(2, 0)).x": 3,
    "as_uint(1.0f)": 0x3F800000,
    "as_uchar4(0x01020304).x": 4,
    "convert_int(-2.7f) * 10 + convert_int_rte(3.5f)": -16,
    "convert_int4_rtn((float4)-2.1f).w": -3,
    "convert_uchar_sat(300) + convert_uchar_sat(-5.0f) + convert_int_sat(NAN)": 255,
    "convert_char_sat(-200l) + convert_short_sat(ULONG_MAX)": 32639,
    "convert_int_sat(3e9f)": 2**31 - 1,
    "convert_uint_sat(-1)": 0,
    "convert_float(16777219)": 16777220,
    "convert_float_rtz(16777219)": 16777218,
    "convert_float_rtp(-16777219)": -16777218,
    "convert_float2_rtn((int2)-16777217).x": -16777218,
    "convert_float_rtz(UINT_MAX)": 2**32 - 256,
    "convert_float_rtp(1e-60)": 2.0**-149,
    "convert_half_rtz(1e6f)": 65504,
    "({ int a[6] = {0, 1, 2, 3, 4, 5}; vstore2((int2)(8, 9), 2, a); vload3(1, a).y; })": 8,
    "({ half a[8]; vstorea_half3_rtp((float3)1.0001f, 1, a); vload_half(6, a); })": 1 + 2**-10,
}
HIP = {
    "min(1, 2.5f) + max(NAN, 2.0f) + abs(-3) + std::abs(-0.5)": 6.5,
    "sizeof(sqrt(4)) * 10 + sizeof(sqrt(4.0f))": 84,
    "fmaf(2, 3, 1) + fmax(1.0f, 2.0) + floorf(-0.5f) + rsqrt(4.0)": 8.5,
    "ldexpf(3, 2) + lroundf(2.5f) + __saturatef(7)": 16,
    "__popcll(~0ull) + __clz(0) + __ffs(8) + __clzll(1)": 163,
    "__brev(1)": 2**31,
    "__mulhi(-2, 3) + __umul64hi(1ull << 63, 6) + __mul24(-3, 4) + 12": 2,
    "__byte_perm(0x33221100, 0x77665544, 0x7140)": 0x77114400,
    "__funnelshift_l(0x80000000, 1, 1) + __funnelshift_r(0, 1, 31)": 5,
    "__float2int_rn(2.5f) * 10 + __float2int_rd(-0.5f)": 19,
    "__float_as_uint(1) + __hiloint2double(0x40000000, 0)": 0x3F800002,
    "(make_float4(1, 2, 3, 4) * 2 + float4{1, 1, 1, 1}).w": 9,
    "[] { int2 a = {1, 2}; a += a; a <<= 1; return a.y + (a == make_int2(4, 8)); }()": 9,
    "float4(2).w + float3{1, 2, 3}.z + double2{}.y": 5,
    "std::numeric_limits<short>::min() + std::numeric_limits<float>::epsilon() * 0x1p23": -32767,
    "sizeof(std::conditional_t<std::is_same_v<std::make_unsigned_t<int>, uint>, short, long>)": 2,
    "sizeof(float3) * 100 + alignof(float4) + sizeof(dim3)": 1228,
    "dim3(2).y + warpSize": 65,
    "__half2float(__hfma(__float2half(1.5f), half(2), half(0.25)))": 3.25,
    "half(2048) + half(1)": 2048,
    "half(0.5f) * 3 + (half(1) < half(2))": 2.5,
    "__high2float(__hadd2(__floats2half2_rn(1, 2), __float2half2_rn(4)))": 6,
    "__half_as_ushort(hsqrt(half(4))) + __hadd(1, 4)": 0x4002,
    "__bfloat162float(__float2bfloat16(259.0f))": 260,
    "__hmul(__hip_bfloat16(3), __hip_bfloat16(0.5f))": 1.5,
    "[] { uint32_t a = 7; std::int8_t b[4]; memcpy(b, &a, 4); memset(&a, 0, 4); return a + b[0]; }()": 7,
}
LIBRARY = {
    "opencl": {
        "sin((float2)(0, 1)).y": math.sin(1),
        "pow(2.0, 0.5)": math.sqrt(2),
        "pown(3.0f, 3)": 27,
        "({ double c; sincos(1.0, &c); c; })": math.cos(1),
    },
    "hip": {"sinf(1)": math.sin(1), "pow(2.0f, 3)": 8, "std::erf(0.5)": math.erf(0.5), "hexp(half(0))": 1},
}


@pytest.fixture(params=[None, "clang-19"])
def run(request, gpu, queue, build):
    """Runs statements that write to the array `out`."""
    clang = request.param and tools.program(request.param)
    if clang and gpu.name == "gfx950":
        pytest.skip("clang 19 is older than gfx950")

    def run(language, body, out, grid=1, workgroup=1, dynamic_lds=0, **options):
        element = {"f": "double", "i": "int"}[out.dtype.kind]
        head = f"kernel void k(global {element} *out)" if language == "opencl" else f"__global__ void k({element} *out)"
        head = head if language == "opencl" else f"#include <limits>\n#include <type_traits>\n{head}"
        kernel = build(f"{head} {{\n{body}\n}}", language, clang=clang, **options).kernel("k")
        buffer = gpu.to_device(out)
        queue.dispatch(kernel, grid, workgroup, [buffer], dynamic_lds=dynamic_lds).wait()
        return buffer.numpy()

    return run


def evaluate(run, language, expressions, **options):
    body = "\n".join(f"out[{at}] = {expression};" for at, expression in enumerate(expressions))
    return dict(zip(expressions, run(language, body, np.zeros(len(expressions)), **options).tolist(), strict=True))


@pytest.mark.parametrize("optimization", [0, 2])
@pytest.mark.parametrize("language", ["opencl", "hip"])
def test_expressions(run, language, optimization):
    expected = OPENCL if language == "opencl" else HIP
    assert evaluate(run, language, expected, optimization=optimization) == expected


@pytest.mark.parametrize("language", LIBRARY)
def test_library_math(run, language):
    tools.any_device_libs()
    assert evaluate(run, language, LIBRARY[language]) == pytest.approx(LIBRARY[language], rel=1e-6)


@pytest.mark.parametrize("standard", ["CL1.2", "CL2.0", "CL3.0"])
def test_every_opencl_function_has_a_valid_definition(standard):
    headers = "".join(path.read_text() for path in INCLUDE.glob("hsaref/opencl*.h"))
    mentions = " ".join(re.findall(r"#define __define_(\w+)", headers))
    code = hsaref.compile(f"/* {mentions} */ kernel void k(void) {{}}", "opencl", flags=[f"-cl-std={standard}"])
    assert list(code.kernels) == ["k"]


def test_opencl_work_items_in_a_grid_with_partial_workgroups(run):
    functions = ["global_id", "local_id", "group_id", "local_size", "enqueued_local_size", "num_groups", "global_size"]
    stores = "".join(f"*p++ = get_{function}(d);" for function in functions)
    body = f"global int *p = out + 28 * get_global_linear_id(); for (uint d = 0; d < 4; d++) {{ {stores} }}"
    grid, group = np.array([5, 7, 3, 1]), np.array([4, 3, 2, 1])
    result = run("opencl", body, np.zeros((3, 7, 5, 4, 7), "i4"), (5, 7, 3), (4, 3, 2))
    for z, y, x in np.ndindex(3, 7, 5):
        at = np.array([x, y, z, 0])
        size = np.minimum(group, grid - at // group * group)
        expected = [at, at % group, at // group, size, group, -(-grid // group), grid]
        assert result[z, y, x].T.tolist() == np.array(expected).tolist()


def test_hip_indices_reach_the_end_of_a_partial_block(run):
    body = """int x = blockIdx.x * blockDim.x + threadIdx.x, y = hipBlockIdx_y * hipBlockDim_y + hipThreadIdx_y;
              dim3 blocks = gridDim;
              out[y * 10 + x] = blocks.x * 100 + gridDim.y * 10 + blockDim.z;"""
    assert (run("hip", body, np.zeros(50, "i4"), (10, 5), (4, 4)) == 321).all()


def test_hip_shuffles_votes_and_barriers(run):
    body = """
        extern __shared__ int shared[];
        int i = threadIdx.x;
        shared[i] = i;
        __syncthreads();
        double values[] = {
            1.0 * shared[127 - i], __shfl(i + 0.5, 3, 16), 1.0 * __shfl_up(i, 2, 8), __shfl_down(1.0f * i, 60),
            1.0 * __shfl_xor_sync(~0ull, (long)i, 33), 1.0 * __ballot(i % 64 < 3), 1.0 * __any(i == 70),
            1.0 * __all(i != 70), 1.0 * __syncthreads_count(i % 3 == 0), 1.0 * __lane_id(),
        };
        memcpy(out + 10 * i, values, sizeof values);
    """
    result = run("hip", body, np.zeros((128, 10)), 128, 128, dynamic_lds=512)
    for i, row in enumerate(result.tolist()):
        up, down = i - 2 if i % 8 >= 2 else i, i + 60 if i % 64 < 4 else i
        assert row == [127 - i, i // 16 * 16 + 3.5, up, down, i ^ 33, 7, i >= 64, i < 64, 43, i % 64]


def test_opencl_sub_groups_and_group_copies(run):
    body = """
        local int ones[100];
        event_t copied = async_work_group_copy(ones, out + 500, 100, 0);
        wait_group_events(1, &copied);
        int i = get_local_id(0), x = i + ones[99 - i];
        vstore4((int4)(sub_group_reduce_max(x), sub_group_scan_exclusive_add(x), sub_group_broadcast(x, 2),
                       get_sub_group_size()), i, out);
    """
    result = run("opencl", body, np.ones((150, 4), "i4"), 100, 100)
    for i in range(100):
        first, end = (0, 64) if i < 64 else (64, 100)
        assert result[i].tolist() == [end, sum(range(first + 1, i + 1)), first + 3, end - first]


@pytest.mark.parametrize(
    ("language", "body"),
    [
        (
            "opencl",
            """int i = get_global_id(0);
            atomic_add(out, i); atomic_sub(out + 1, 2); atom_min(out + 2, -i); atomic_or(out + 3, 1 << i % 5);
            atomic_cmpxchg(out + 4, 0, 9); atomic_xchg(out + 5, 4); mem_fence(CLK_GLOBAL_MEM_FENCE);
            atomic_fetch_max_explicit((global atomic_int *)out + 6, i % 3, memory_order_relaxed);""",
        ),
        (
            "hip",
            """int i = blockIdx.x * blockDim.x + threadIdx.x;
            atomicAdd(out, i); atomicSub(out + 1, 2); atomicMin_system(out + 2, -i); atomicOr(out + 3, 1 << i % 5);
            atomicCAS(out + 4, 0, 9); atomicExch(out + 5, 4); __threadfence(); atomicInc((unsigned *)out + 6, 2);""",
        ),
    ],
    ids=["opencl", "hip"],
)
def test_atomics(run, language, body):
    assert run(language, body, np.zeros(7, "i4"), 128, 64).tolist() == [8128, -256, -127, 31, 9, 4, 2]


def test_atomics_on_halves(run):
    body = """__shared__ half sums[2];
              sums[threadIdx.x % 2] = 0;
              __syncthreads();
              atomicAdd(sums + 1, 0.5f);
              __syncthreads();
              out[threadIdx.x] = sums[threadIdx.x];"""
    assert run("hip", body, np.zeros(2), 2, 2).tolist() == [0, 1]


WHOLE_PROGRAMS = {
    "c": """
        #include "hip/hip_runtime.h"
        #include <stdio.h>
        #include <stdlib.h>
        __global__ void k(float *x) { x[threadIdx.x] = fminf(fmaxf(sqrtf(x[threadIdx.x]), 2), 4); }
        int main() {
          float *h = (float *)malloc(16), *d;
          if (hipMalloc((void **)&d, 16) != hipSuccess) { fprintf(stderr, "no room"); exit(1); }
          hipMemcpy(d, h, 16, hipMemcpyHostToDevice);
          k<<<1, 4>>>(d);
          free(h);
        }
    """,
    "c++": """
        #include <hip/hip_runtime_api.h>
        #include <algorithm>
        #include <cassert>
        #include <cmath>
        #include <iostream>
        #include <vector>
        using namespace std;
        __constant__ float low = 2;
        template <class T> __global__ void k(T *x) {
          assert(x);
          x[threadIdx.x] = std::clamp(std::sqrt(x[threadIdx.x]), low, T(4));
        }
        int main() {
          vector<float> h(4);
          hipDeviceProp_t device;
          hipEvent_t start;
          hipGetDeviceProperties(&device, 0);
          hipEventCreate(&start);
          hipMemcpyToSymbol(HIP_SYMBOL(low), h.data(), 4);
          hipLaunchKernelGGL(k<float>, 1, 4, 0, 0, h.data());
          cout << device.name << max(sqrt(h[0]), 1.f) << endl;
        }
    """,
}


@pytest.mark.parametrize("source", WHOLE_PROGRAMS.values(), ids=WHOLE_PROGRAMS)
def test_a_whole_program_gives_its_kernels(source, gpu, queue, build):
    x = gpu.to_device(np.array([1, 9, 16, 100], "f4"))
    queue.dispatch(build(source, "hip").kernel("k"), 4, 4, [x]).wait()
    assert x.numpy().tolist() == [2, 3, 4, 4]


def test_a_whole_programs_error_is_its_own():
    with pytest.raises(hsaref.CompileError, match="undeclared identifier 'sqrft'") as caught:
        hsaref.compile(WHOLE_PROGRAMS["c"].replace("sqrtf", "sqrft"), "hip")
    assert "malloc" not in str(caught.value)


def test_launch_bounds_and_host_code():
    source = """
        #include <hip/hip_runtime.h>
        #include <hip/hip_fp16.h>
        #include <cstdint>
        #include <cmath>
        __host__ __device__ int clip(int x) { return min(x, 3); }
        __global__ void __launch_bounds__(128, 2) k(int *x) { *x = clip(*x); }
        void launch(int *x, hipStream_t stream) {
          k<<<dim3(1), 64, 0, stream>>>(x);
          hipLaunchKernelGGL(k, 1, 64, 0, 0, x);
        }
    """
    [kernel] = hsaref.compile(source, "hip").kernels.values()
    assert kernel.max_workgroup_size == 128
