//! Compiling a shader's entry points.

use wgpu::{BindGroupLayout, ComputePipeline};

/// They share one group of storage buffers, and so many bytes of arguments.
pub(super) fn compile<const N: usize>(
    device: &wgpu::Device,
    source: &str,
    is_read_only: &[bool],
    argument_bytes: usize,
    constants: &[(&str, f64)],
    entry_points: [&str; N],
) -> (BindGroupLayout, [ComputePipeline; N]) {
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    let entries = (0..).zip(is_read_only).map(|(binding, &read_only)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    });
    let entries = &entries.collect::<Vec<_>>();
    let bindings =
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(&bindings)],
        immediate_size: argument_bytes as u32,
    });
    let pipelines = entry_points.map(|name| {
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(name),
            layout: Some(&layout),
            module: &module,
            entry_point: Some(name),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants,
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        })
    });
    (bindings, pipelines)
}
