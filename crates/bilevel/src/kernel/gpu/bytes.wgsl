@group(0) @binding(0) var<storage, read> rows: array<u32>;

fn stored_quad(at: u32) -> vec4<f32> {
    return vec4<f32>((vec4(rows[at]) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u));
}
