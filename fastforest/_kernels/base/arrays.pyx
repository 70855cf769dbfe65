"""The border between Python and the kernels: checked addresses in, owned arrays out."""
from cpython.buffer cimport (
    PyBUF_SIMPLE,
    PyBuffer_FillInfo,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free, realloc

from .lanes cimport cpu_has_avx2

import threading

import numpy as np

cdef object frombuffer = np.frombuffer

HAS_AVX2 = cpu_has_avx2()
WORKER = threading.local()  # `cancel` is the flag of the tasks that this thread was started for


cdef void* address(array, dtype, Py_ssize_t size) except? NULL:
    """The data of a contiguous array of `size` elements, valid while the caller keeps `array`."""
    cdef Py_buffer view
    if array.dtype is not dtype and array.dtype != dtype:
        raise ValueError(f"expected an array of {np.dtype(dtype)}, not of {array.dtype}")
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* data = view.buf
    cdef bint fits = view.len == size * view.itemsize
    cdef bint aligned = size == 0 or <size_t>data % min(8, view.itemsize & -view.itemsize) == 0
    PyBuffer_Release(&view)
    if not (fits and aligned):
        raise ValueError(f"expected an aligned array of {size} elements, not {array.shape}")
    return data


cdef void* optional_address(array, dtype, Py_ssize_t size) except? NULL:
    return NULL if array is None else address(array, dtype, size)


cdef class ArrayMemory:
    """Owns the memory behind an array that a kernel filled without the GIL."""

    cdef char* data
    cdef Py_ssize_t size

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, True, flags)

    def __dealloc__(self):
        free(self.data)


cdef object take_array(Buffer* buffer, dtype):
    """What `extend` put in the buffer, as a read-only array. The buffer is left empty."""
    cdef ArrayMemory memory = ArrayMemory.__new__(ArrayMemory)
    memory.data = <char*>realloc(buffer.data, buffer.used + 1)
    if memory.data == NULL:
        raise MemoryError()
    memory.size = buffer.used
    buffer[0] = Buffer(NULL, 0, 0)
    return frombuffer(memoryview(memory), dtype)  # on a bare memory, NumPy swallows Ctrl-C


cdef class Cancel:
    """A flag that long kernels poll, so that another thread can stop them."""

    def set(self):
        self.requested = 1

    def is_set(self):
        return self.requested != 0


cdef int check_interrupt() except -1 nogil:
    """For a kernel that is seldom long. It takes the GIL, so call it some 20 times a second."""
    with gil:
        PyErr_CheckSignals()
        cancel = getattr(WORKER, "cancel", None)
        if cancel is not None:
            poll(&(<Cancel?>cancel).requested)
    return 0
