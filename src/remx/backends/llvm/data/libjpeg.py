"""A compiled loop that has libjpeg-turbo decode many files, so that the GIL is released only once.

Taking the GIL back after each thumbnail would cost more than decoding it. The loop is written as
text because it needs what the Builder lacks: libjpeg reports a fault by calling a function that
must not return.
"""

import ctypes
import functools
import struct

import numpy as np

from remx.backends.llvm.jit import Compiled
from remx.core.memory import address_of

_FUNCTIONS = (
    *("jpeg_std_error", "jpeg_CreateDecompress", "jpeg_mem_src", "jpeg_read_header"),
    *("jpeg_start_decompress", "jpeg_read_scanlines", "jpeg_finish_decompress", "jpeg_destroy"),
)
# Each binary interface, and the size of its jpeg_decompress_struct. The library checks both.
_INTERFACES = ((62, 632), (80, 656))
# Offsets in that struct, which they share.
_COLOUR_SPACE, _WIDTH, _HEIGHT, _COMPONENTS = 64, 136, 140, 148
_QUANTISING_TABLES, _HUFFMAN_TABLES = 200, 232
# Making that struct can take longer than a thumbnail, and it slows as dropped tables pile up in it.
_FILES_PER_STATE = 64
_GREY, _RGBX = 1, 7
# The error manager comes first in the block for errors, and a jmp_buf at this offset.
_JUMP = 256
_WORDS = (*_FUNCTIONS, "version", "size", "space", "pixel", "count", "files", "table", "pixels")


def _loads() -> str:
    lines = []
    for number, name in enumerate(_WORDS):
        kind = "i32" if name in ("version", "space") else "ptr"
        kind = "i64" if name in ("size", "pixel", "count") else kind
        lines.append(f"%{name}.at = getelementptr i64, ptr %words, i64 {number}")
        lines.append(f"%{name} = load {kind}, ptr %{name}.at")
    return "\n".join(lines)


def _differs(name: str, offset: int) -> str:
    return f"""
    %{name}.field = getelementptr i8, ptr %state, i64 {offset}
    %{name}.narrow = load i32, ptr %{name}.field
    %{name}.found = zext i32 %{name}.narrow to i64
    %{name}.differs = icmp ne i64 %{name}.found, %{name}"""


_TEXT = f"""
declare i32 @_setjmp(ptr) returns_twice nounwind
declare void @_longjmp(ptr, i32) noreturn nounwind

define internal void @give_up(ptr %state) nounwind {{
    %errors = load ptr, ptr %state
    %jump = getelementptr i8, ptr %errors, i64 {_JUMP}
    call void @_longjmp(ptr %jump, i32 1)
    unreachable
}}

define internal void @give_up_if_warned(ptr %state, i32 %level) nounwind {{
    %is_warning = icmp slt i32 %level, 0
    br i1 %is_warning, label %warning, label %trace
warning:
    call void @give_up(ptr %state)
    unreachable
trace:
    ret void
}}

; Lest a file that lacks a table be given the last one's. Huffman tables are too many to allocate
; again, so they are given more codes than there can be, which is a fault if one is used.
define internal void @forget_tables(ptr %state) nounwind {{
start:
    %quantising = getelementptr i8, ptr %state, i64 {_QUANTISING_TABLES}
    store [4 x ptr] zeroinitializer, ptr %quantising
    %huffman = getelementptr i8, ptr %state, i64 {_HUFFMAN_TABLES}
    br label %one
one:
    %number = phi i64 [0, %start], [%next, %after]
    %place = getelementptr ptr, ptr %huffman, i64 %number
    %table = load ptr, ptr %place
    %is_absent = icmp eq ptr %table, null
    br i1 %is_absent, label %after, label %spoil
spoil:
    store i32 -1, ptr %table
    br label %after
after:
    %next = add i64 %number, 1
    %has_more = icmp slt i64 %next, 8
    br i1 %has_more, label %one, label %end
end:
    ret void
}}

define internal i1 @decode(ptr %words, ptr %state, ptr %errors, i64 %number, ptr %file, i64 %length,
                           ptr %image, i64 %height, i64 %width) noinline nounwind {{
start:
    %line = alloca ptr
    {_loads()}
    %jump = getelementptr i8, ptr %errors, i64 {_JUMP}
    %jumped = call i32 @_setjmp(ptr %jump) returns_twice
    %has_failed = icmp ne i32 %jumped, 0
    br i1 %has_failed, label %failure, label %begin
begin:
    %uses = urem i64 %number, {_FILES_PER_STATE}
    %is_first = icmp eq i64 %uses, 0
    br i1 %is_first, label %create, label %header
create:
    call void %jpeg_destroy(ptr %state)
    call void %jpeg_CreateDecompress(ptr %state, i32 %version, i64 %size)
    br label %header
header:
    call void @forget_tables(ptr %state)
    call void %jpeg_mem_src(ptr %state, ptr %file, i64 %length)
    call i32 %jpeg_read_header(ptr %state, i32 1)
    %space.field = getelementptr i8, ptr %state, i64 {_COLOUR_SPACE}
    store i32 %space, ptr %space.field
    call i32 %jpeg_start_decompress(ptr %state)
    {_differs("width", _WIDTH)} {_differs("height", _HEIGHT)} {_differs("pixel", _COMPONENTS)}
    %size.differs = or i1 %width.differs, %height.differs
    %is_unexpected = or i1 %size.differs, %pixel.differs
    %stride = mul i64 %width, %pixel
    br i1 %is_unexpected, label %failure, label %row
row:
    %y = phi i64 [0, %header], [%next, %row]
    %offset = mul i64 %y, %stride
    %target = getelementptr i8, ptr %image, i64 %offset
    store ptr %target, ptr %line
    call i32 %jpeg_read_scanlines(ptr %state, ptr %line, i32 1)
    %next = add i64 %y, 1
    %has_more = icmp slt i64 %next, %height
    br i1 %has_more, label %row, label %end
end:
    call i32 %jpeg_finish_decompress(ptr %state)  ; which fails if any row is missing
    ret i1 1
failure:
    ret i1 0
}}

define i32 @entry(ptr %words) nounwind {{
start:
    %state = alloca [1024 x i8], align 16
    %errors = alloca [1024 x i8], align 16
    {_loads()}
    call ptr %jpeg_std_error(ptr %errors)
    store ptr @give_up, ptr %errors
    %emit_message = getelementptr ptr, ptr %errors, i64 1
    store ptr @give_up_if_warned, ptr %emit_message
    store [1024 x i8] zeroinitializer, ptr %state
    store ptr %errors, ptr %state
    br label %one
one:
    %number = phi i64 [0, %start], [%next, %one]
    %file = phi ptr [%files, %start], [%next_file, %one]
    %image = phi ptr [%pixels, %start], [%next_image, %one]
    %place = getelementptr [3 x i64], ptr %table, i64 %number
    %sizes = load [3 x i64], ptr %place
    %length = extractvalue [3 x i64] %sizes, 0
    %height = extractvalue [3 x i64] %sizes, 1
    %width = extractvalue [3 x i64] %sizes, 2
    %is_good = call i1 @decode(ptr %words, ptr %state, ptr %errors, i64 %number, ptr %file,
                               i64 %length, ptr %image, i64 %height, i64 %width)
    %area = mul i64 %height, %width
    %bytes = mul i64 %area, %pixel
    %next_image = getelementptr i8, ptr %image, i64 %bytes
    %next_file = getelementptr i8, ptr %file, i64 %length
    %next = add i64 %number, 1
    %has_more = icmp slt i64 %next, %count
    %goes_on = and i1 %has_more, %is_good
    br i1 %goes_on, label %one, label %end
end:
    call void %jpeg_destroy(ptr %state)
    %result = zext i1 %is_good to i32
    ret i32 %result
}}
"""


class Decoder:
    def __init__(self, functions: list[int], version: int, size: int) -> None:
        self._code, self._constants = _code(), (*functions, version, size)

    def decode(
        self, files: list[bytes], sizes: list[tuple[int, int]], grey: bool
    ) -> np.ndarray | None:
        """Grey or RGBX, end to end. None at any warning, or if a height and width are not as given."""
        space, pixel = (_GREY, 1) if grey else (_RGBX, 4)
        table = np.empty((len(files), 3), np.int64)
        table[:, 0] = list(map(len, files))
        table[:, 1:] = sizes[0] if sizes.count(sizes[0]) == len(files) else sizes
        pixels = np.empty(sum([height * width for height, width in sizes]) * pixel, np.uint8)
        joined = np.frombuffer(b"".join(files), np.uint8)
        addresses = address_of(joined), address_of(table), address_of(pixels)
        words = struct.pack(
            f"{len(_WORDS)}Q", *self._constants, space, pixel, len(files), *addresses
        )
        return pixels if self._code.function(words) else None


@functools.cache
def _code() -> Compiled:
    return Compiled(_TEXT)


def decoders(library_path: str) -> list[Decoder]:
    """One for each interface that the libjpeg linked to this library may have. Wrong ones fail."""
    try:
        library = ctypes.CDLL(library_path)
        functions = [ctypes.c_void_p.from_buffer(library[name]).value or 0 for name in _FUNCTIONS]
    except (OSError, AttributeError):
        return []
    return [Decoder(functions, *interface) for interface in _INTERFACES]
