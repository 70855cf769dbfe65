"""Scratch memory that grows on demand without the GIL, and raises MemoryError when it cannot."""
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memset

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define advise_huge_pages(data, size) \\
        madvise((void *)((size_t)(data) & ~(size_t)4095), size, MADV_HUGEPAGE)
    #else
    #define advise_huge_pages(data, size) ((void)0)
    #endif
    """
    void advise_huge_pages(void* data, size_t size)
    bint unlikely(bint)  # Cython defines it

cdef struct Buffer:
    char* data
    size_t capacity
    size_t used  # only for buffers filled by `extend`

cdef enum:
    CACHE_LINE = 64
    HUGE_BUFFER = 1 << 23  # on huge pages, 10 million rows were coded in half the time


cdef inline int out_of_memory(size_t size) except -1 with gil:
    raise MemoryError(f"could not allocate {size:,} bytes")


cdef inline void* allocate(size_t size) except NULL nogil:
    cdef void* data = malloc(size)
    if data == NULL:
        out_of_memory(size)
    if size >= HUGE_BUFFER:
        advise_huge_pages(data, size)
    return data


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """At least `size` bytes, aligned to a cache line. Growing discards what was there."""
    if unlikely(size + CACHE_LINE > buffer.capacity):
        release(buffer)
        buffer.data = <char*>allocate(size + CACHE_LINE)
        buffer.capacity = size + CACHE_LINE
    return buffer.data + (-<size_t>buffer.data & (CACHE_LINE - 1))


cdef inline void* reserve_zeros(Buffer* buffer, size_t size) except NULL nogil:
    return memset(reserve(buffer, size), 0, size)


cdef inline int enlarge(Buffer* buffer, size_t capacity) except -1 nogil:
    cdef char* moved = <char*>realloc(buffer.data, capacity)
    if moved == NULL:
        out_of_memory(capacity)
    buffer.data, buffer.capacity = moved, capacity
    return 0


cdef inline void* extend(Buffer* buffer, size_t size) except NULL nogil:
    """Appends `size` bytes and returns them. What was there is kept, but may move."""
    if unlikely(buffer.used + size >= buffer.capacity):
        enlarge(buffer, buffer.used + size + buffer.used // 2 + 1)
    buffer.used += size
    return buffer.data + buffer.used - size


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0)


cdef inline void release_all(void* buffers, size_t size) noexcept nogil:
    """Frees a struct of `size` bytes whose members are all buffers."""
    cdef size_t i
    for i in range(size // sizeof(Buffer)):
        release(<Buffer*>buffers + i)
