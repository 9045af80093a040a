// Defines for CUDA the macros that let one source serve both APIs. prelude.cl must match.
// Groups and grids of any rank are flattened, x first, so no kernel knows their shape.

#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL __shared__
#define LOCAL_POINTER
#define RESTRICT __restrict__
#define INFINITY __int_as_float(0x7f800000)

typedef unsigned char uchar;
typedef long long i64;
typedef unsigned long long u64;

#if REAL_BYTES == 8
typedef double real;
#else
typedef float real;
#endif

#define THREAD_IN_GROUP ((int)((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x))
#define GROUP_SIZE ((int)(blockDim.x * blockDim.y * blockDim.z))
#define GROUP_IN_GRID ((int)((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x))
#define GRID_SIZE ((int)(gridDim.x * gridDim.y * gridDim.z))

#define LOCAL_BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)

#define WARP_SIZE 32

FUNCTION int shuffle_word(int word, int lane) { return __shfl_sync(0xffffffffu, word, lane); }

// Returns the `value` of thread `lane` in this warp. Every thread of the warp must call it.
FUNCTION real shuffle(real value, int lane) { return __shfl_sync(0xffffffffu, value, lane); }

#if REAL_BYTES == 8
FUNCTION int low_word(real value) { return __double2loint(value); }
FUNCTION int high_word(real value) { return __double2hiint(value); }
FUNCTION real with_high_word(real value, int word) {
    return __hiloint2double(word, __double2loint(value));
}
#endif
