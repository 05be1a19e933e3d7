"""What `nd` and `sym` share. Each supplies only `make(name, definition) -> function`.

namespaces  which operator has which name in which module; `publish` fills a module lazily
calls       `CallForm`: an operator's signature and docstring, and the splitting of a call
methods     `add_methods`: the fluent methods, such as `x.sum()`
sampling    `Sampling`: the front ends of `random.*`
splitting   the attributes behind `split_v2`
"""
