"""The kernels for data, gathered for the backend, which loads them on first use."""

from remx.backends.interface import DataKernels
from remx.backends.llvm.data import decimals, pixel_programs, pixels, reading, stack


class Kernels(DataKernels):
    read_many, render = staticmethod(reading.read_many), staticmethod(pixels.render)
    run_program, stack = staticmethod(pixel_programs.run), staticmethod(stack.stack_of)
    read_decimals = staticmethod(decimals.read_decimals)
