/* Small helpers that C lacks. */
#ifndef GEM_BASE_UTIL_H
#define GEM_BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define GEM_INLINE static __host__ __device__ __forceinline__
#else
#define GEM_INLINE static inline __attribute__((always_inline))
#endif

#define GEM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* These evaluate an argument twice. */
#define GEM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GEM_MAX(a, b) ((a) > (b) ? (a) : (b))

#define GEM_KIB ((size_t)1 << 10)
#define GEM_MIB ((size_t)1 << 20)
#define GEM_GIB ((size_t)1 << 30)

__extension__ typedef unsigned __int128 gem_u128;

#endif
