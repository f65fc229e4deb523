// Arithmetic on the stacks of a solver. A workgroup's y is its agent.
//
// A number is the sum of two `f32`, some 44 bits in all, so that a small step is not lost beside a large
// entry. Steps themselves are worked out in `f32`.

struct Arguments {
    // The numbers in a row.
    width: u32,
    count: u32,
    // Always 0, which the compiler cannot know.
    zero: u32,
    // The features, inputs and outputs of a model, and its rows that have no column.
    model: vec4<u32>,
    first: vec4<f32>,
    second: vec4<f32>,
}

var<immediate> given: Arguments;

@group(0) @binding(0) var<storage, read_write> first: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read_write> second: array<vec2<f32>>;
// Whether any inspection has failed, and then for each agent the complement of the first such number.
@group(0) @binding(2) var<storage, read_write> faults: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read> a: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read> b: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read> c: array<vec2<f32>>;
@group(0) @binding(6) var<storage, read> d: array<vec2<f32>>;
@group(0) @binding(7) var<storage, read> table: array<u32>;

const THREADS = 256u;

// A compiler would otherwise simplify (p + q) - p to q, and lose the rounding error that is wanted.
fn rounded(value: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) ^ given.zero);
}

// The sum and its exact error (Knuth's TwoSum).
fn split_sum(p: f32, q: f32) -> vec2<f32> {
    let sum = rounded(p + q);
    let of_q = rounded(sum - p);
    return vec2(sum, rounded(p - rounded(sum - of_q)) + rounded(q - of_q));
}

fn plus(p: vec2<f32>, q: vec2<f32>) -> vec2<f32> {
    let high = split_sum(rounded(p.x), rounded(q.x));
    let sum = split_sum(high.x, rounded(high.y + (p.y + q.y)));
    // With the last bits dropped it is exactly an `f64`, so a checkpoint changes nothing.
    let unit = rounded(sum.x * 0x1p-21);
    return split_sum(sum.x, rounded(rounded(sum.y + unit) - unit));
}

fn minus(p: vec2<f32>, q: vec2<f32>) -> f32 {
    return rounded(p.x - q.x) + (p.y - q.y);
}

var<workgroup> shares: array<f32, THREADS>;

// The sum over a workgroup's threads, in a fixed order.
fn sum_of_all(own: f32, thread: u32) -> f32 {
    shares[thread] = own;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half { shares[thread] += shares[thread + half]; }
    }
    workgroupBarrier();
    return shares[0];
}

fn combination(factors: vec4<f32>, at: u32) -> vec2<f32> {
    var sum = vec2<f32>();
    if factors.x != 0.0 { sum = plus(sum, factors.x * first[at]); }
    if factors.y != 0.0 { sum = plus(sum, factors.y * second[at]); }
    if factors.z != 0.0 { sum = plus(sum, factors.z * a[at]); }
    if factors.w != 0.0 { sum = plus(sum, factors.w * b[at]); }
    return sum;
}

// There are `count` targets.
@compute @workgroup_size(THREADS)
fn combine(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= given.width { return; }
    let at = id.y * given.width + id.x;
    let own = combination(given.first, at);
    if given.count > 1u { second[at] = combination(given.second, at); }
    first[at] = own;
}

@compute @workgroup_size(THREADS)
fn accumulate(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var squares = 0.0;
    for (var at = thread; at < given.width; at += THREADS) {
        let entry = a[group.y * given.width + at].x;
        squares += entry * entry;
    }
    let length = sqrt(sum_of_all(squares, thread));
    if thread == 0u && length != 0.0 {
        // sqrt(m^2 + length^2) - m, in a form that neither cancels nor overflows.
        let ratio = first[group.y].x / length;
        first[group.y] = plus(first[group.y], vec2(length / (ratio + sqrt(1.0 + ratio * ratio)), 0.0));
    }
}

// There are `count` sources.
@compute @workgroup_size(THREADS)
fn descend(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= given.width { return; }
    let at = id.y * given.width + id.x;
    var step = given.first.x / max(b[id.y].x, c[id.y].x);
    if given.count > 3u { step /= d[id.y].x; }
    first[at] = plus(first[at], vec2(-step * a[at].x, 0.0));
}

@compute @workgroup_size(THREADS)
fn project(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let start = group.y * given.width;
    var squares = 0.0;
    for (var at = start + thread; at < start + given.width; at += THREADS) {
        squares += first[at].x * first[at].x;
    }
    let length = sqrt(sum_of_all(squares, thread));
    if length <= given.first.x { return; }
    for (var at = start + thread; at < start + given.width; at += THREADS) {
        first[at] = vec2(given.first.x / length * first[at].x, 0.0);
    }
}

// The table has where each agent's pairs start, and then the pairs of a neighbour and its weight. In
// differences, rows that are equal stay so although the weights are rounded.
@compute @workgroup_size(THREADS)
fn blend(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= given.width { return; }
    let own = a[id.y * given.width + id.x];
    var pull = 0.0;
    for (var pair = table[id.y]; pair < table[id.y + 1u]; pair += 2u) {
        pull += bitcast<f32>(table[pair + 1u]) * minus(a[table[pair] * given.width + id.x], own);
    }
    first[id.y * given.width + id.x] = plus(own, vec2(given.first.x * pull, 0.0));
}

// `count` is the inspection's number.
@compute @workgroup_size(THREADS)
fn inspect(@builtin(global_invocation_id) id: vec3<u32>) {
    const EXPONENT = 0x7f800000u;
    if id.x < given.width && (bitcast<u32>(a[id.y * given.width + id.x].x) & EXPONENT) == EXPONENT {
        atomicStore(&faults[0], 1u);
        atomicMax(&faults[id.y + 1u], ~given.count);
    }
}

@compute @workgroup_size(THREADS)
fn copy(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < given.width && atomicLoad(&faults[0]) == 0u {
        first[id.y * given.width + id.x] = a[id.y * given.width + id.x];
    }
}
