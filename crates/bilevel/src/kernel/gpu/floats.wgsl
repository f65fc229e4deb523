@group(0) @binding(0) var<storage, read> rows: array<vec4<f32>>;

fn stored_quad(at: u32) -> vec4<f32> {
    return rows[at];
}
