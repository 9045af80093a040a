// The normal distribution's tail, as the integral method's sums need it. Its array version is
// workloads/binomial/tolerance/integral/tails.py. The host defines MILLS_RATIO, a polynomial in t.

#define LOG_PEAK (-0.9189385332046727)

FUNCTION vector bounded_exp(vector x) { return vector_exp_in_range(vector_max(x, (vector)(-600.0))); }

// Returns exp(log_factor) times the normal density. Either alone may be out of range.
FUNCTION vector density(vector z, vector log_factor) {
    return bounded_exp(log_factor + LOG_PEAK - 0.5 * z * z);
}

// Returns N(-|z|) over the density at z.
FUNCTION vector mills_ratio(vector z) {
    vector t = 1.0 / (4.0 + vector_abs(z)), square = t * t;
    return MILLS_RATIO;
}

// Returns exp(log_factor) * N(z), given the `density` of the same arguments.
FUNCTION vector probability(vector z, vector log_factor, vector its_density) {
    vector tail = its_density * mills_ratio(z);
    return vector_select(z > 0.0, bounded_exp(log_factor) - tail, tail);
}
