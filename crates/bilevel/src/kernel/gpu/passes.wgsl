// The four stages of a pass. Each sum is made by one thread in a fixed order, so a run repeats.
//
// A quad is four features. A row has QUADS of them, and is then read as if it had one more,
// (1, 0, 0, 0), for the constant. `rows` and `stored_quad` come from the file of the rows' type.

override QUADS: u32;
// The columns of one model.
override OUTPUTS: u32;
override IS_SQUARED: bool;
// Where rows are short, this many threads share a quad in the backward product.
override LANES: u32;

// The threads of a workgroup, and the rows of a block.
const THREADS = 64u;
const CHUNK_ROWS = 256u;
// A tile is 12 columns, as three groups of four.
const TILE_COLUMNS = 12u;
const TILE_QUADS = 8u;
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
    rows: u32,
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

struct Entry {
    row: u32,
    label: f32,
    weight: f32,
}

@group(0) @binding(1) var<storage, read> plan: Plan;
@group(0) @binding(2) var<storage, read> batch: array<Entry>;
@group(0) @binding(3) var<storage, read> weights: array<vec4<f32>>;
// Column by column, with an entry for each row of the batch.
@group(0) @binding(4) var<storage, read_write> outputs: array<f32>;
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

fn quad_of(row: u32, quad: u32) -> vec4<f32> {
    if quad < QUADS {
        return stored_quad(row * QUADS + quad);
    }
    return vec4(f32(quad == QUADS), 0.0, 0.0, 0.0);
}

fn slot(job: Job, column: u32, row: u32) -> u32 {
    return job.outputs + column * job.rows + row;
}

// The spare quad keeps the threads' rows in different banks.
var<workgroup> row_tile: array<array<vec4<f32>, TILE_QUADS + 1u>, THREADS>;
var<workgroup> weight_tile: array<array<vec4<f32>, TILE_COLUMNS>, TILE_QUADS>;
var<workgroup> block_rows: array<u32, THREADS>;

fn weight_group(quad: u32, first: u32) -> mat4x4<f32> {
    let own = &weight_tile[quad];
    return mat4x4((*own)[first], (*own)[first + 1u], (*own)[first + 2u], (*own)[first + 3u]);
}

// outputs = rows . weights, for a block of rows and a tile of columns. A thread has one row.
@compute @workgroup_size(THREADS)
fn forward(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(FORWARD, group);
    if !task.exists { return; }
    let job = task.job;
    let tiles = ceiling(job.columns, TILE_COLUMNS);
    let first_column = task.index % tiles * TILE_COLUMNS;
    let row = task.index / tiles * THREADS + thread;
    block_rows[thread] = batch[job.batch + min(row, job.rows - 1u)].row;

    var sums = mat3x4<f32>();
    for (var first_quad = 0u; first_quad <= QUADS; first_quad += TILE_QUADS) {
        workgroupBarrier();
        // Threads side by side fetch quads that lie side by side.
        let quad = thread % TILE_QUADS;
        for (var at = thread / TILE_QUADS; at < THREADS; at += THREADS / TILE_QUADS) {
            row_tile[at][quad] = quad_of(block_rows[at], first_quad + quad);
        }
        for (var at = thread / TILE_QUADS; at < TILE_COLUMNS; at += THREADS / TILE_QUADS) {
            var weight = vec4<f32>();
            if first_column + at < job.columns && first_quad + quad <= QUADS {
                weight = weights[job.weights + (first_column + at) * (QUADS + 1u) + first_quad + quad];
            }
            weight_tile[quad][at] = weight;
        }
        workgroupBarrier();
        // Summing a tile by itself first keeps the rounding of a long row small.
        var more = mat3x4<f32>();
        for (var at = 0u; at < TILE_QUADS; at++) {
            let own = row_tile[thread][at];
            more += mat3x4(own * weight_group(at, 0u), own * weight_group(at, 4u), own * weight_group(at, 8u));
        }
        sums += more;
    }
    if row < job.rows {
        var flat = array(sums[0], sums[1], sums[2]);
        for (var at = 0u; at < min(TILE_COLUMNS, job.columns - first_column); at++) {
            outputs[slot(job, first_column + at, row)] = flat[at / 4u][at % 4u];
        }
    }
}

// Replaces a row's outputs z by the loss's gradient in z, and each tangent's u by the loss's Hessian
// times u, all times the row's weight.
@compute @workgroup_size(THREADS)
fn link(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(LINK, group);
    let row = task.index * THREADS + thread;
    if !task.exists || row >= task.job.rows { return; }
    let entry = batch[task.job.batch + row];
    if OUTPUTS == 1u {
        results[task.job.row_terms + row] = link_one_output(task.job, row, entry);
    } else {
        results[task.job.row_terms + row] = link_softmax(task.job, row, entry);
    }
}

fn link_one_output(job: Job, row: u32, entry: Entry) -> vec4<f32> {
    let z = outputs[slot(job, 0u, row)];
    var slope = z - entry.label;
    var loss = slope * slope / 2.0;
    var curvature = 1.0;
    if !IS_SQUARED {
        // Working from the smaller of p and 1 - p keeps its digits when the other is nearly 1.
        let odds = exp(-abs(z));
        let smaller = odds / (1.0 + odds);
        slope = select(smaller - entry.label, (1.0 - entry.label) - smaller, z > 0.0);
        loss = log(1.0 + odds) + (max(z, 0.0) - entry.label * z);
        curvature = smaller * (1.0 - smaller);
    }
    outputs[slot(job, 0u, row)] = entry.weight * slope;
    var along = 0.0;
    for (var column = 1u; column < job.columns; column++) {
        let u = outputs[slot(job, column, row)];
        along += slope * u;
        outputs[slot(job, column, row)] = entry.weight * curvature * u;
    }
    return vec4(loss, curvature, along, 0.0);
}

// The first class has the output 0, and no column. The gradient is p - onehot, and the product
// p * (u - p.u).
fn link_softmax(job: Job, row: u32, entry: Entry) -> vec4<f32> {
    let label = u32(entry.label);
    var largest = 0.0;
    for (var column = 0u; column < OUTPUTS; column++) {
        largest = max(largest, outputs[slot(job, column, row)]);
    }
    var total = exp(-largest);
    var own_output = 0.0;
    for (var column = 0u; column < OUTPUTS; column++) {
        let z = outputs[slot(job, column, row)];
        own_output = select(own_output, z, column + 1u == label);
        outputs[slot(job, column, row)] = exp(z - largest);
        total += exp(z - largest);
    }

    var along = 0.0;
    for (var first = OUTPUTS; first < job.columns; first += OUTPUTS) {
        var mean = 0.0;
        for (var column = 0u; column < OUTPUTS; column++) {
            let p = outputs[slot(job, column, row)] / total;
            let u = outputs[slot(job, first + column, row)];
            mean += p * u;
            along += (p - f32(column + 1u == label)) * u;
        }
        for (var column = 0u; column < OUTPUTS; column++) {
            let p = outputs[slot(job, column, row)] / total;
            let at = slot(job, first + column, row);
            outputs[at] = entry.weight * p * (outputs[at] - mean);
        }
    }
    let first_p = exp(-largest) / total;
    var spread = first_p * (1.0 - first_p);
    for (var column = 0u; column < OUTPUTS; column++) {
        let p = outputs[slot(job, column, row)] / total;
        spread += p * (1.0 - p);
        outputs[slot(job, column, row)] = entry.weight * (p - f32(column + 1u == label));
    }
    return vec4(log(total) + (largest - own_output), spread / f32(OUTPUTS + 1u), along, 0.0);
}

var<workgroup> factor_tile: array<array<vec4<f32>, 3>, THREADS>;

fn outer(quad: vec4<f32>, factors: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(quad * factors.x, quad * factors.y, quad * factors.z, quad * factors.w);
}

// partials = outputs^T . rows, for a chunk of rows and a tile of columns. A thread has one quad.
@compute @workgroup_size(THREADS)
fn backward(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let task = find_task(BACKWARD, group);
    if !task.exists { return; }
    let job = task.job;
    let across = THREADS / LANES;
    let strips = ceiling(QUADS + 1u, across);
    let tiles = ceiling(job.summed, TILE_COLUMNS);
    let quad = task.index % strips * across + thread % across;
    let lane = thread / across;
    let first_column = task.index / strips % tiles * TILE_COLUMNS;
    let columns = min(TILE_COLUMNS, job.summed - first_column);
    let chunk = task.index / strips / tiles;
    let end = min(job.rows, (chunk + 1u) * CHUNK_ROWS);

    var first = mat4x4<f32>();
    var second = mat4x4<f32>();
    var third = mat4x4<f32>();
    for (var start = chunk * CHUNK_ROWS; start < end; start += THREADS) {
        workgroupBarrier();
        let row = min(start + thread, end - 1u);
        var factors = array<vec4<f32>, 3>();
        for (var at = 0u; at < columns; at++) {
            factors[at / 4u][at % 4u] = outputs[slot(job, job.first_summed + first_column + at, row)];
        }
        factor_tile[thread] = factors;
        block_rows[thread] = batch[job.batch + row].row;
        workgroupBarrier();
        for (var at = lane; at < min(THREADS, end - start); at += LANES) {
            let own = quad_of(block_rows[at], quad);
            first += outer(own, factor_tile[at][0]);
            second += outer(own, factor_tile[at][1]);
            third += outer(own, factor_tile[at][2]);
        }
    }
    if quad <= QUADS {
        var flat = array(first, second, third);
        let base = (chunk * LANES + lane) * job.summed + first_column;
        for (var at = 0u; at < columns; at++) {
            partials[job.partials + (base + at) * (QUADS + 1u) + quad] = flat[at / 4u][at % 4u];
        }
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
    for (var chunk = 0u; chunk < ceiling(job.rows, CHUNK_ROWS); chunk++) {
        var more = vec4<f32>();
        for (var lane = 0u; lane < LANES; lane++) {
            more += partials[job.partials + (chunk * LANES + lane) * size + at];
        }
        total += more;
    }
    results[job.sums + at] = total;
}
