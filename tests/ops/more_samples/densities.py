from ops.domains import between, exactly, index, positive
from ops.samples import add

for is_log in (False, True):
    draws, counts, each = positive(2, 3), index(0, 5, 2, 3), positive(2)
    add("_random_pdf_uniform", draws, between(-1, 0, 2), between(3, 4, 2), is_log=is_log)
    add("_random_pdf_normal _random_pdf_gamma", draws, each, each, is_log=is_log)
    add("_random_pdf_exponential", draws, each, is_log=is_log)
    add("_random_pdf_poisson", counts, each, is_log=is_log)
    add("_random_pdf_negative_binomial", counts, each, between(0.2, 0.8, 2), is_log=is_log)
    add("_random_pdf_generalized_negative_binomial", counts, each, each, is_log=is_log)
    add("_random_pdf_dirichlet", between(0.2, 0.4, 2, 4, 3), positive(2, 3), is_log=is_log)
add("_random_pdf_dirichlet", between(0.2, 0.4, 3), positive(3))
add("_sample_unique_zipfian", range_max=20, shape=(2, 5))

process = (positive(2, 3), between(0.1, 0.9, 3), positive(3), positive(2, 3))
events = (between(0.1, 0.5, 2, 6), index(0, 3, 2, 6), exactly([6, 4]), between(3, 4, 2))
add("_contrib_hawkesll", *process, *events)
