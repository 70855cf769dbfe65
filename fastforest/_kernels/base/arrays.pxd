from libc.stdint cimport int32_t

from .memory cimport Buffer


cdef void* address(array, dtype, Py_ssize_t size) except? NULL
cdef void* optional_address(array, dtype, Py_ssize_t size) except? NULL
cdef object take_array(Buffer* buffer, dtype)
cdef int check_interrupt() except -1 nogil


cdef class Cancel:
    cdef int32_t requested


cdef inline int poll(const int32_t* requested) except -1 nogil:
    if (<const volatile int32_t*>requested)[0]:
        with gil:
            raise InterruptedError("cancelled")
    return 0
