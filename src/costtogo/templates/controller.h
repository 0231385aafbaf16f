{% set width = 2 * p + q + n + m %}
/* A controller learned by costtogo. C99, with no dependencies.
{% if not is_trusted %}
 *
 * NOT TRUSTED: it was exported by force, and may make the plant unstable.
{% endif %}
 *
 *   {{ id }}_state c;
 *   {{ id }}_reset(&c, u_now);        u_now: the inputs on the plant, for a bumpless start; or 0
 *   {{ id }}_step(&c, y, r, d, u);    once a sample; r (set points) and d (disturbances) may be 0
 *
 * Signals are arrays of {{ real }}. {{ id }}_selftest() returns 0 if this compiler reproduces the test vectors.
 * Do not compile with -ffast-math, which removes the checks for NaN.
 */
#ifndef COSTTOGO_{{ ID }}_{{ name_hash }}_H
#define COSTTOGO_{{ ID }}_{{ name_hash }}_H

enum {
    {{ ID }}_OUTPUTS = {{ p }},
    {{ ID }}_INPUTS = {{ m }},
    {{ ID }}_DISTURBANCES = {{ q }},
    {{ ID }}_STATES = {{ n }},
    {{ ID }}_TESTS = {{ test_count }}
};
#define {{ ID }}_SAMPLE_TIME {{ dt }} /* seconds; 0 if the log had no clock */

typedef {{ real }} {{ id }}_real;

/* Each array has one spare entry at its end, since C has no empty arrays. A limit of 1e38 is no limit.
 * values, row_starts and columns hold one sparse matrix. Its columns are (y - y0, r - y0, d - d0, s, u), and
 * its rows give the requested inputs, the next s, and the s of a steady state. */
static const struct {
{% for name, values in arrays.items() %}
    {{ id }}_real {{ name }}[{{ values | length + 1 }}];
{% endfor %}
{% for name, values in indices.items() %}
    {{ index }} {{ name }}[{{ values | length + 1 }}];
{% endfor %}
    const char *names[{{ names | length }}]; /* outputs, inputs, disturbances */
} {{ id }}_law = {
{% for name, values in (arrays.items() | list) + (indices.items() | list) %}
    /* {{ name }} */
    { {{- (values + [0]) | join(", ") | wordwrap(100, false, "\n     ", false) -}} },
{% endfor %}
    { {{- names | map("c_string") | join(", ") -}} }
};

typedef struct {
    {{ id }}_real s[{{ n + 1 }}], transfer_offset[{{ m }}], last_input[{{ m }}];
    int is_transferring;
} {{ id }}_state;

static inline {{ id }}_real {{ id }}_clip({{ id }}_real x, {{ id }}_real low, {{ id }}_real high)
{
    if (x < low) return low;
    return x > high ? high : x;
}

static inline int {{ id }}_is_finite(const {{ id }}_real *v, int size)
{
    for (int i = 0; i < size; i++) {
        if (!(v[i] - v[i] == 0)) return 0;
    }
    return 1;
}

static inline {{ id }}_real {{ id }}_multiply_row(int row, const {{ id }}_real *v)
{
    {{ id }}_real total = 0;
    for ({{ index }} k = {{ id }}_law.row_starts[row]; k < {{ id }}_law.row_starts[row + 1]; k++) {
        total += {{ id }}_law.values[k] * v[{{ id }}_law.columns[k]];
    }
    return total;
}

/* If an entry of u_now is NaN or infinite, the controller starts from its operating point. */
static inline void {{ id }}_reset({{ id }}_state *c, const {{ id }}_real *u_now)
{
    c->is_transferring = u_now && {{ id }}_is_finite(u_now, {{ m }});
    for (int i = 0; i <= {{ n }}; i++) c->s[i] = 0;
    for (int i = 0; i < {{ m }}; i++) {
        {{ id }}_real start = {{ id }}_clip({{ id }}_law.u0[i], {{ id }}_law.low[i], {{ id }}_law.high[i]);
        c->last_input[i] = c->is_transferring ? u_now[i] : start;
        c->transfer_offset[i] = 0;
    }
}

/* If a value is NaN or infinite, the last input is held. */
static inline void {{ id }}_step({{ id }}_state *c, const {{ id }}_real *y, const {{ id }}_real *r,
    const {{ id }}_real *d, {{ id }}_real *u)
{
    {{ id }}_real v[{{ width }}] = {0}, requested[{{ m }}];
    {{ id }}_real *s = v + {{ 2 * p + q }}, *input_term = s + {{ n }};
    for (int i = 0; i < {{ p }}; i++) {
        v[i] = y[i] - {{ id }}_law.y0[i];
        if (r) v[{{ p }} + i] = r[i] - {{ id }}_law.y0[i];
    }
    for (int i = 0; d && i < {{ q }}; i++) v[{{ 2 * p }} + i] = d[i] - {{ id }}_law.d0[i];
    for (int i = 0; i < {{ m }}; i++) u[i] = {{ id }}_clip(c->last_input[i], {{ id }}_law.low[i], {{ id }}_law.high[i]);
    if (!{{ id }}_is_finite(v, {{ 2 * p + q }})) return;
    if (c->is_transferring) {
        for (int i = 0; i < {{ m }}; i++) input_term[i] = c->last_input[i] - {{ id }}_law.u0[i];
        for (int i = 0; i < {{ n }}; i++) c->s[i] = {{ id }}_multiply_row({{ m + n }} + i, v);
    }
    for (int i = 0; i < {{ n }}; i++) s[i] = c->s[i];
    for (int i = 0; i < {{ m }}; i++) requested[i] = {{ id }}_law.u0[i] + {{ id }}_multiply_row(i, v);
    if (!{{ id }}_is_finite(requested, {{ m }}) || !{{ id }}_is_finite(s, {{ n }})) { /* overflow: start again */
        {{ id }}_reset(c, u);
        return;
    }
    for (int i = 0; i < {{ m }}; i++) {
        {{ id }}_real last = c->last_input[i], rate = {{ id }}_law.rate[i];
        if (c->is_transferring) c->transfer_offset[i] = last - requested[i];
        u[i] = {{ id }}_clip(requested[i] + c->transfer_offset[i], last - rate, last + rate);
        u[i] = {{ id }}_clip(u[i], {{ id }}_law.low[i], {{ id }}_law.high[i]);
        input_term[i] = u[i] - requested[i];
        c->transfer_offset[i] *= {{ id }}_law.transfer_decay[0];
        c->last_input[i] = u[i];
    }
    for (int i = 0; i < {{ n }}; i++) c->s[i] = {{ id }}_multiply_row({{ m }} + i, v);
    c->is_transferring = 0;
}

/* The number of inputs that differ from what Python computed, by more than this precision explains. */
static inline int {{ id }}_selftest(void)
{
    const {{ id }}_real epsilon = sizeof({{ id }}_real) > sizeof(float) ? 2.3e-16f : 1.2e-7f;
    {{ id }}_state c;
    {{ id }}_real u[{{ m }}];
    int failure_count = 0;
    {{ id }}_reset(&c, {{ id }}_law.test_start);
    for (int t = 0; t < {{ ID }}_TESTS; t++) {
        const {{ id }}_real *row = {{ id }}_law.test_in + t * {{ 2 * p + q }};
        {{ id }}_step(&c, row, row + {{ p }}, row + {{ 2 * p }}, u);
        for (int i = 0; i < {{ m }}; i++) {
            {{ id }}_real error = u[i] - {{ id }}_law.test_out[t * {{ m }} + i];
            {{ id }}_real tolerance = epsilon * {{ id }}_law.test_tolerance[i];
            failure_count += !(error <= tolerance && -error <= tolerance);
        }
    }
    return failure_count;
}

#endif
