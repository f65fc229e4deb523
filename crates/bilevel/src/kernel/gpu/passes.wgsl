// The four stages of a pass. Each sum has a fixed order, so a run repeats.
//
// A quad is four features. A row has QUADS of them, and is then read as if it had one more,
// (1, 0, 0, 0), for the constant. `rows` and `stored_quad` come from the file of the rows' type.
// A band is four rows of a batch. A thread multiplies a band's quads at a time, as a 4 x 4 matrix.

override QUADS: u32;
// The columns of one model.
override OUTPUTS: u32;
override IS_SQUARED: bool;
// A workgroup has this many quads side by side, for each of LANES bands.
override ACROSS: u32;
override LANES = THREADS / ACROSS;

const THREADS = 64u;
// The bands that one thread adds up in the backward product.
const CHUNK_STEPS = 16u;
// A tile is 12 columns, as three groups of four.
const TILE_COLUMNS = 12u;
// Workgroups are numbered in rows of this many, as one dimension cannot hold them all.
const GRID_WIDTH = 32768u;

const FORWARD = 0u;
const LINK = 1u;
const BACKWARD = 2u;
const REDUCE = 3u;

// One agent's batch for one loss, or the part of it that is in this buffer of rows. Fields that are
// named after a buffer say where the job's share of it starts.
struct Job {
    first_task: vec4<u32>,
    bands: u32,
    // Those of y, and then of each tangent.
    columns: u32,
    first_summed: u32,
    summed: u32,
    batch: u32,
    weights: u32,
    outputs: u32,
    partials: u32,
    sums: u32,
    row_terms: u32,
}

struct Plan {
    tasks: vec4<u32>,
    count: u32,
    jobs: array<Job>,
}

struct Band {
    rows: vec4<u32>,
    labels: vec4<f32>,
    weights: vec4<f32>,
}

@group(0) @binding(1) var<storage, read> plan: Plan;
@group(0) @binding(2) var<storage, read> batch: array<Band>;
@group(0) @binding(3) var<storage, read> weights: array<vec4<f32>>;
// Column by column, with an entry for each band of the batch.
@group(0) @binding(4) var<storage, read_write> outputs: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> partials: array<vec4<f32>>;
// The sums; and for each row its loss, its curvature and its gradient's product with v.
@group(0) @binding(6) var<storage, read_write> results: array<vec4<f32>>;

struct Task {
    job: Job,
    index: u32,
    exists: bool,
}

fn find_task(stage: u32, group: vec3<u32>) -> Task {
    let number = group.y * GRID_WIDTH + group.x;
    var low = 0u;
    var high = plan.count;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if plan.jobs[middle].first_task[stage] <= number { low = middle; } else { high = middle; }
    }
    return Task(plan.jobs[low], number - plan.jobs[low].first_task[stage], number < plan.tasks[stage]);
}

fn ceiling(count: u32, unit: u32) -> u32 {
    return (count + unit - 1u) / unit;
}

// Without a branch, all of a step's loads are under way at once.
fn quad_of(row: u32, quad: u32) -> vec4<f32> {
    let stored = stored_quad(row * QUADS + min(quad, QUADS - 1u));
    return select(vec4(1.0, 0.0, 0.0, 0.0), stored, quad < QUADS);
}

fn quads_of(band: vec4<u32>, quad: u32) -> mat4x4<f32> {
    return mat4x4(quad_of(band.x, quad), quad_of(band.y, quad), quad_of(band.z, quad), quad_of(band.w, quad));
}

fn slot(job: Job, column: u32, band: u32) -> u32 {
    return job.outputs + column * job.bands + band;
}

// A tile's columns, in which the last one stands in for any that are missing.
struct Tile {
    first: vec4<u32>,
    second: vec4<u32>,
    third: vec4<u32>,
}

// Where they start in a buffer.
fn tile_at(start: u32, columns: u32, stride: u32) -> Tile {
    let group = vec4(0u, 1u, 2u, 3u);
    let last = vec4(columns - 1u);
    return Tile(
        start + stride * min(group, last),
        start + stride * min(group + 4u, last),
        start + stride * min(group + 8u, last),
    );
}

fn weights_at(at: vec4<u32>) -> mat4x4<f32> {
    return mat4x4(weights[at.x], weights[at.y], weights[at.z], weights[at.w]);
}

fn outputs_at(at: vec4<u32>) -> mat4x4<f32> {
    return mat4x4(outputs[at.x], outputs[at.y], outputs[at.z], outputs[at.w]);
}

// Each thread's share of the sums of a tile's columns.
var<workgroup> shares: array<array<vec4<f32>, THREADS>, TILE_COLUMNS>;

fn share(column: u32, at: u32, group: mat4x4<f32>) {
    shares[column][at] = group[0];
    shares[column + 1u][at] = group[1];
    shares[column + 2u][at] = group[2];
    shares[column + 3u][at] = group[3];
}

fn total_of_shares(column: u32, first: u32, stride: u32) -> vec4<f32> {
    var total = vec4<f32>();
    for (var at = first; at < THREADS; at += stride) {
        total += shares[column][at];
    }
    return total;
}

// outputs = rows . weights, for LANES bands and a tile of columns. A band's threads share its quads.
@compute @workgroup_size(THREADS)
fn forward(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(FORWARD, group);
    if !task.exists { return; }
    let job = task.job;
    let tiles = ceiling(job.columns, TILE_COLUMNS);
    let first_column = task.index % tiles * TILE_COLUMNS;
    let columns = min(TILE_COLUMNS, job.columns - first_column);
    let first_band = task.index / tiles * LANES;
    let band = batch[job.batch + min(first_band + thread / ACROSS, job.bands - 1u)].rows;
    let tile = tile_at(job.weights + first_column * (QUADS + 1u), columns, QUADS + 1u);

    var first = mat4x4<f32>();
    var second = mat4x4<f32>();
    var third = mat4x4<f32>();
    for (var quad = thread % ACROSS; quad <= QUADS; quad += ACROSS) {
        let own = transpose(quads_of(band, quad));
        first += own * weights_at(tile.first + quad);
        second += own * weights_at(tile.second + quad);
        third += own * weights_at(tile.third + quad);
    }
    let place = thread % ACROSS * LANES + thread / ACROSS;
    share(0u, place, first);
    share(4u, place, second);
    share(8u, place, third);
    workgroupBarrier();
    let lane = thread % LANES;
    if first_band + lane >= job.bands { return; }
    for (var column = thread / LANES; column < columns; column += ACROSS) {
        outputs[slot(job, first_column + column, first_band + lane)] = total_of_shares(column, lane, LANES);
    }
}

struct RowTerms {
    loss: vec4<f32>,
    curvature: vec4<f32>,
    along: vec4<f32>,
}

// Replaces a row's outputs z by the loss's gradient in z, and each tangent's u by the loss's Hessian
// times u, all times the row's weight. A thread has one band.
@compute @workgroup_size(THREADS)
fn link(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(LINK, group);
    let band = task.index * THREADS + thread;
    if !task.exists || band >= task.job.bands { return; }
    let own = batch[task.job.batch + band];
    var terms: RowTerms;
    if OUTPUTS == 1u {
        terms = link_one_output(task.job, band, own);
    } else {
        terms = link_softmax(task.job, band, own);
    }
    let by_row = transpose(mat4x4(terms.loss, terms.curvature, terms.along, vec4<f32>()));
    let at = task.job.row_terms + 4u * band;
    results[at] = by_row[0];
    results[at + 1u] = by_row[1];
    results[at + 2u] = by_row[2];
    results[at + 3u] = by_row[3];
}

fn link_one_output(job: Job, band: u32, own: Band) -> RowTerms {
    let z = outputs[slot(job, 0u, band)];
    var slope = z - own.labels;
    var loss = slope * slope / 2.0;
    var curvature = vec4(1.0);
    if !IS_SQUARED {
        // Working from the smaller of p and 1 - p keeps its digits when the other is nearly 1.
        let odds = exp(-abs(z));
        let smaller = odds / (1.0 + odds);
        slope = select(smaller - own.labels, (1.0 - own.labels) - smaller, z > vec4(0.0));
        loss = log(1.0 + odds) + (max(z, vec4(0.0)) - own.labels * z);
        curvature = smaller * (1.0 - smaller);
    }
    outputs[slot(job, 0u, band)] = own.weights * slope;
    var along = vec4<f32>();
    for (var column = 1u; column < job.columns; column++) {
        let u = outputs[slot(job, column, band)];
        along += slope * u;
        outputs[slot(job, column, band)] = own.weights * curvature * u;
    }
    return RowTerms(loss, curvature, along);
}

// The first class has the output 0, and no column. The gradient is p - onehot, and the product
// p * (u - p.u).
fn link_softmax(job: Job, band: u32, own: Band) -> RowTerms {
    let labels = vec4<u32>(own.labels);
    var largest = vec4<f32>();
    for (var column = 0u; column < OUTPUTS; column++) {
        largest = max(largest, outputs[slot(job, column, band)]);
    }
    var total = exp(-largest);
    var own_output = vec4<f32>();
    for (var column = 0u; column < OUTPUTS; column++) {
        let z = outputs[slot(job, column, band)];
        own_output = select(own_output, z, vec4(column + 1u) == labels);
        outputs[slot(job, column, band)] = exp(z - largest);
        total += exp(z - largest);
    }

    var along = vec4<f32>();
    for (var first = OUTPUTS; first < job.columns; first += OUTPUTS) {
        var mean = vec4<f32>();
        for (var column = 0u; column < OUTPUTS; column++) {
            let p = outputs[slot(job, column, band)] / total;
            let u = outputs[slot(job, first + column, band)];
            mean += p * u;
            along += (p - vec4<f32>(vec4(column + 1u) == labels)) * u;
        }
        for (var column = 0u; column < OUTPUTS; column++) {
            let p = outputs[slot(job, column, band)] / total;
            let at = slot(job, first + column, band);
            outputs[at] = own.weights * p * (outputs[at] - mean);
        }
    }
    let first_p = exp(-largest) / total;
    var spread = first_p * (1.0 - first_p);
    for (var column = 0u; column < OUTPUTS; column++) {
        let p = outputs[slot(job, column, band)] / total;
        spread += p * (1.0 - p);
        outputs[slot(job, column, band)] = own.weights * (p - vec4<f32>(vec4(column + 1u) == labels));
    }
    return RowTerms(log(total) + (largest - own_output), spread / f32(OUTPUTS + 1u), along);
}

// partials = outputs^T . rows, for ACROSS quads, a chunk of bands and a tile of columns. A quad's
// threads share the bands.
@compute @workgroup_size(THREADS)
fn backward(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(BACKWARD, group);
    if !task.exists { return; }
    let job = task.job;
    let strips = ceiling(QUADS + 1u, ACROSS);
    let tiles = ceiling(job.summed, TILE_COLUMNS);
    let quad = task.index % strips * ACROSS + thread % ACROSS;
    let lane = thread / ACROSS;
    let first_column = task.index / strips % tiles * TILE_COLUMNS;
    let columns = min(TILE_COLUMNS, job.summed - first_column);
    let chunk = task.index / strips / tiles;
    let end = min(job.bands, (chunk + 1u) * LANES * CHUNK_STEPS);
    let tile = tile_at(slot(job, job.first_summed + first_column, 0u), columns, job.bands);

    var first = mat4x4<f32>();
    var second = mat4x4<f32>();
    var third = mat4x4<f32>();
    for (var band = chunk * LANES * CHUNK_STEPS + lane; band < end; band += LANES) {
        let own = quads_of(batch[job.batch + band].rows, quad);
        first += own * outputs_at(tile.first + band);
        second += own * outputs_at(tile.second + band);
        third += own * outputs_at(tile.third + band);
    }
    share(0u, thread, first);
    share(4u, thread, second);
    share(8u, thread, third);
    workgroupBarrier();
    if quad > QUADS { return; }
    for (var column = lane; column < columns; column += LANES) {
        let at = (chunk * job.summed + first_column + column) * (QUADS + 1u) + quad;
        partials[job.partials + at] = total_of_shares(column, thread % ACROSS, ACROSS);
    }
}

// Adds up a job's partial sums. A thread has one quad of one column.
@compute @workgroup_size(THREADS)
fn reduce(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(REDUCE, group);
    let job = task.job;
    let size = job.summed * (QUADS + 1u);
    let at = task.index * THREADS + thread;
    if !task.exists || at >= size { return; }
    var total = vec4<f32>();
    for (var chunk = 0u; chunk < ceiling(job.bands, LANES * CHUNK_STEPS); chunk++) {
        total += partials[job.partials + chunk * size + at];
    }
    results[job.sums + at] = total;
}
