// From x, y and v to the weights of a pass, and from its sums to the three directions. This follows
// `state.wgsl`, whose sources a, b and c are x, y and v here.

@group(0) @binding(0) var<storage, read_write> weights: array<f32>;
@group(0) @binding(2) var<storage, read_write> third: array<vec2<f32>>;
@group(0) @binding(6) var<storage, read> results: array<f32>;

// Where a column has its constant, which is in the last of its quads.
fn constant_place() -> u32 {
    return (given.model.x + 3u) / 4u * 4u;
}

fn start_of_model(agent: u32) -> u32 {
    return agent * (given.model.z + given.model.w) * given.model.y;
}

fn entry_of_model(is_v: bool, at: u32) -> vec2<f32> {
    if is_v { return c[at]; }
    return b[at];
}

// A thread has one place in the column z. `first.x` is what scales the features.
@compute @workgroup_size(THREADS)
fn load(@builtin(global_invocation_id) id: vec3<u32>) {
    let features = given.model.x;
    let inputs = given.model.y;
    let outputs = given.model.z;
    if id.x >= given.width { return; }
    var weight = 0.0;
    if id.x < features || (id.x == constant_place() && inputs > features) {
        let is_v = id.z >= outputs;
        let at = start_of_model(id.y) + min(id.x, features);
        var reference = vec2<f32>();
        if given.model.w > 0u { reference = entry_of_model(is_v, at); }
        weight = minus(entry_of_model(is_v, at + (id.z % outputs + given.model.w) * inputs), reference);
    }
    weights[(id.y * 2u * outputs + id.z) * given.width + id.x] = select(1.0, given.first.x, id.x < features) * weight;
}

// For each side, the table has the start and the end of its entries, and what its rows count for. An entry
// is where one part's sums start.
fn sum_of_side(side: u32, column: u32, input: u32) -> f32 {
    let is_feature = input < given.model.x;
    let place = column * (constant_place() + 4u) + select(constant_place(), input, is_feature);
    var sum = 0.0;
    for (var part = table[3u * side]; part < table[3u * side + 1u]; part++) {
        sum += results[4u * table[part] + place];
    }
    return bitcast<f32>(table[3u * side + 2u]) * select(1.0, given.first.x, is_feature) * sum;
}

// Writes gy and gv, and to `first` each feature's -J v. A thread has one input. x has `count` entries, and
// the penalties are `first.y` exp(x).
@compute @workgroup_size(THREADS)
fn complete(@builtin(global_invocation_id) id: vec3<u32>) {
    let features = given.model.x;
    let outputs = given.model.z;
    if id.x >= given.width { return; }
    var penalty = 0.0;
    if id.x < features { penalty = given.first.y * exp(a[id.y * given.count + id.x % given.count].x); }
    var others = vec2<f32>();
    var product = 0.0;
    // The last comes first, since a row without a column has minus the sum of the others.
    for (var row = outputs + given.model.w; row > 0u; row--) {
        var of_data = -others;
        if row > given.model.w {
            let column = row - 1u - given.model.w;
            let along_v = sum_of_side(2u * id.y, outputs + column, id.x);
            of_data = vec2(sum_of_side(2u * id.y, column, id.x), along_v - sum_of_side(2u * id.y + 1u, column, id.x));
            others += of_data;
        }
        let at = start_of_model(id.y) + (row - 1u) * given.width + id.x;
        second[at] = vec2(of_data.x + penalty * b[at].x, 0.0);
        third[at] = vec2(of_data.y + penalty * c[at].x, 0.0);
        product += b[at].x * c[at].x;
    }
    if id.x < features { first[id.y * features + id.x] = vec2(-penalty * product, 0.0); }
}

// For a shared penalty.
@compute @workgroup_size(THREADS)
fn add_up(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var own = 0.0;
    for (var at = thread; at < given.width; at += THREADS) {
        own += a[group.y * given.width + at].x;
    }
    let sum = sum_of_all(own, thread);
    if thread == 0u { first[group.y] = vec2(sum, 0.0); }
}
