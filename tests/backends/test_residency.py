from remx.backends.llvm.residency import unchanged_spans


def smaps(*mappings):
    for number, (rights, name, own) in enumerate(mappings):
        yield f"{number:x}000-{number + 1:x}000 {rights} 00000000 08:01 7 /lib/{name}\n"
        yield from ("Rss: 4 kB\n", f"Anonymous: {own} kB\n")


def pages(*mappings):
    return [span.start >> 12 for span in unchanged_spans(smaps(*mappings))]


def test_relocated_constants_stay_even_if_the_system_calls_them_clean():
    library = [(x, "libllvmlite.so", 0) for x in ("r--p", "r-xp", "r--p", "r--p", "rw-p")]
    assert pages(("r-xp", "libc.so.6", 0), *library) == [1, 2, 3]


def test_code_with_a_breakpoint_stays():
    assert pages(("r--p", "libLLVM.so", 0), ("r-xp", "libLLVM.so", 4)) == [0]
