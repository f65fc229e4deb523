//! The connection to the GPU: its buffers, its programs and its errors.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pollster::block_on;
use wgpu::{Buffer, BufferUsages};

use super::plan::{GRID_WIDTH, STAGES, Shape};
use crate::kernel::columns::Layout;
use crate::kernel::{Adapter, DeviceError};
use crate::loss::Loss;

/// Part of the name of the adapter to use, as in other programs on `wgpu`, or its place from 0.
const ADAPTER_VARIABLE: &str = "WGPU_ADAPTER_NAME";
const DEADLINE: Duration = Duration::from_secs(3_600);
/// A thread that sleeps wakes late, so a short wait is spent asking.
const SPIN: Duration = Duration::from_millis(1);
/// Of the shader's buffers, the first this many are only read.
const INPUTS: usize = 4;
pub(super) const BINDINGS: usize = 7;
const FOR_SHADERS: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

#[cfg(test)]
thread_local! {
    /// The times that this thread has read anything back.
    pub(super) static READ_BACKS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

pub(super) struct Card {
    pub(super) adapter: Adapter,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// The most bytes in a buffer that a shader uses.
    pub(super) binding_bytes: u64,
    /// Whether a call can take its arguments along, as the programs for a solver's state need.
    pub(super) has_arguments: bool,
    bindings: wgpu::BindGroupLayout,
    stages: [wgpu::ComputePipeline; 4],
    allocated: AtomicU64,
    /// The first error's text, or `None` if that was a lack of memory.
    error: Arc<OnceLock<Option<String>>>,
}

fn find_adapter() -> Result<wgpu::Adapter, DeviceError> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let best = block_on(instance.request_adapter(&options)).map_err(|_| DeviceError::NoAdapter)?;
    let Ok(wanted) = std::env::var(ADAPTER_VARIABLE) else { return Ok(best) };
    let all = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let names: Vec<_> = all.iter().map(|adapter| adapter.get_info().name).collect();
    // Like cards have one name, so a small number picks by place.
    let by_place = wanted.parse().ok().filter(|&at| at < names.len());
    let is_named = |name: &String| name.to_lowercase().contains(&wanted.to_lowercase());
    match by_place.or_else(|| names.iter().position(is_named)) {
        Some(at) => Ok(all[at].clone()),
        None => Err(DeviceError::UnknownAdapter { wanted, names }),
    }
}

impl Card {
    pub(super) fn open(
        shape: Shape,
        layout: Layout,
        most_binding_bytes: u64,
    ) -> Result<Self, DeviceError> {
        let found = find_adapter()?;
        let (info, limits) = (found.get_info(), found.limits());
        let adapter =
            Adapter { name: info.name, is_software: info.device_type == wgpu::DeviceType::Cpu };
        // The shader's offsets have 32 bits.
        let caps =
            [limits.max_storage_buffer_binding_size, limits.max_buffer_size, u32::MAX.into()];
        let binding_bytes = caps.into_iter().fold(most_binding_bytes, u64::min);
        let required_features = found.features() & wgpu::Features::IMMEDIATES;
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits: limits,
            ..Default::default()
        };
        let (device, queue) = block_on(found.request_device(&descriptor)).map_err(|cause| {
            DeviceError::Failed { adapter: adapter.name.clone(), reason: cause.to_string() }
        })?;

        let error = Arc::new(OnceLock::new());
        let [first, lost] = [(); 2].map(|()| Arc::clone(&error));
        device.on_uncaptured_error(Arc::new(move |error| {
            let is_memory = matches!(error, wgpu::Error::OutOfMemory { .. });
            first.get_or_init(|| (!is_memory).then(|| error.to_string()));
        }));
        device.set_device_lost_callback(move |_, reason| {
            // Some failures to allocate take the whole device with them.
            lost.get_or_init(|| {
                Some(reason).filter(|reason| !reason.to_lowercase().contains("out of memory"))
            });
        });
        let (bindings, stages) = compile(&device, shape, layout);
        let card = Self {
            adapter,
            device,
            queue,
            binding_bytes,
            has_arguments: !required_features.is_empty(),
            bindings,
            stages,
            allocated: AtomicU64::new(0),
            error,
        };
        card.check().map(|()| card)
    }

    /// Errors come apart from the calls that cause them.
    pub(super) fn check(&self) -> Result<(), DeviceError> {
        match self.error.get() {
            None => Ok(()),
            Some(Some(reason)) => Err(self.failure(reason)),
            Some(None) => Err(DeviceError::OutOfMemory {
                adapter: self.adapter.name.clone(),
                megabytes: self.allocated.load(Ordering::Relaxed).div_ceil(1_000_000),
            }),
        }
    }

    pub(super) fn failure(&self, reason: impl ToString) -> DeviceError {
        DeviceError::Failed { adapter: self.adapter.name.clone(), reason: reason.to_string() }
    }

    /// Keeps an error that its caller cannot return, for the next check.
    pub(super) fn note_failure(&self, cause: DeviceError) {
        self.error.get_or_init(|| Some(cause.to_string()));
    }

    pub(super) fn limit(
        &self,
        what: &'static str,
        count: usize,
        limit: u64,
    ) -> Result<(), DeviceError> {
        if count as u64 <= limit {
            return Ok(());
        }
        let adapter = self.adapter.name.clone();
        Err(DeviceError::PastLimit { adapter, what, count: count as u64, limit })
    }

    /// A buffer for a shader.
    pub(super) fn storage(&self, bytes: usize) -> Result<Buffer, DeviceError> {
        self.limit("bytes in one buffer", bytes, self.binding_bytes)?;
        self.allocate(bytes, FOR_SHADERS)
    }

    /// The same with these contents, within the limit. A failure shows at the next [`check`](Self::check).
    pub(super) fn filled(&self, contents: &[u8]) -> Buffer {
        let buffer = self.create(contents.len(), FOR_SHADERS);
        self.queue.write_buffer(&buffer, 0, contents);
        buffer
    }

    /// Takes a buffer that is about to be dropped out of the memory that errors name.
    pub(super) fn forget(&self, buffer: &Buffer) {
        self.allocated.fetch_sub(buffer.size(), Ordering::Relaxed);
    }

    /// A buffer that the processor can read.
    pub(super) fn window(&self, bytes: usize) -> Result<Buffer, DeviceError> {
        self.limit("bytes of results", bytes, self.device.limits().max_buffer_size)?;
        self.allocate(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    /// A buffer that the processor can write, at once.
    pub(super) fn staging(&self, bytes: usize) -> Result<Buffer, DeviceError> {
        self.allocate(bytes, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)
    }

    fn allocate(&self, bytes: usize, usage: BufferUsages) -> Result<Buffer, DeviceError> {
        let buffer = self.create(bytes, usage);
        self.check().map(|()| buffer)
    }

    fn create(&self, bytes: usize, usage: BufferUsages) -> Buffer {
        // No binding may be smaller than one entry of its type.
        let size = bytes.max(128) as u64;
        self.allocated.fetch_add(size, Ordering::Relaxed);
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: usage.contains(BufferUsages::MAP_WRITE),
        })
    }

    /// Replaces a buffer that is too small by one from `make`. Returns whether it has.
    pub(super) fn grow(
        &self,
        buffer: &mut Buffer,
        bytes: usize,
        make: fn(&Self, usize) -> Result<Buffer, DeviceError>,
    ) -> Result<bool, DeviceError> {
        let is_small = buffer.size() < bytes as u64;
        if is_small {
            self.forget(buffer);
            *buffer = make(self, bytes)?;
        }
        Ok(is_small)
    }

    /// For the stages of a pass.
    pub(super) fn bind(&self, buffers: &[Buffer]) -> wgpu::BindGroup {
        self.bind_to(&self.bindings, buffers)
    }

    pub(super) fn bind_to(
        &self,
        layout: &wgpu::BindGroupLayout,
        buffers: &[Buffer],
    ) -> wgpu::BindGroup {
        let entries = (0..).zip(buffers).map(|(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: buffer.as_entire_binding(),
        });
        let entries = &entries.collect::<Vec<_>>();
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
    }

    /// Records the four stages, with this many workgroups each.
    pub(super) fn record(
        &self,
        commands: &mut wgpu::CommandEncoder,
        buffers: &wgpu::BindGroup,
        tasks: [usize; 4],
    ) {
        let mut pass = commands.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_bind_group(0, buffers, &[]);
        for (stage, tasks) in
            self.stages.iter().zip(tasks.map(|count| count as u32)).filter(|&(_, count)| count > 0)
        {
            pass.set_pipeline(stage);
            pass.dispatch_workgroups(tasks.min(GRID_WIDTH), tasks.div_ceil(GRID_WIDTH), 1);
        }
    }

    /// Maps a window once all that has been submitted is done. Nothing comes back in any other way.
    pub(super) fn read_back(&self, window: &Buffer) -> Result<(), DeviceError> {
        #[cfg(test)]
        READ_BACKS.set(READ_BACKS.get() + 1);
        window.map_async(wgpu::MapMode::Read, .., drop);
        self.wait()
    }

    /// Waits for all that has been submitted.
    pub(super) fn wait(&self) -> Result<(), DeviceError> {
        let start = Instant::now();
        // A software adapter needs the core itself.
        while !self.adapter.is_software
            && start.elapsed() < SPIN
            && self.device.poll(wgpu::PollType::Poll).is_ok_and(|status| !status.is_queue_empty())
        {
            std::thread::yield_now();
        }
        self.wait_for(None)
    }

    pub(super) fn wait_for(
        &self,
        submission_index: Option<wgpu::SubmissionIndex>,
    ) -> Result<(), DeviceError> {
        let waited =
            self.device.poll(wgpu::PollType::Wait { submission_index, timeout: Some(DEADLINE) });
        self.check()?;
        waited.map(drop).map_err(|cause| self.failure(cause))
    }
}

fn compile(
    device: &wgpu::Device,
    shape: Shape,
    layout: Layout,
) -> (wgpu::BindGroupLayout, [wgpu::ComputePipeline; 4]) {
    let rows =
        if shape.is_bytes { include_str!("bytes.wgsl") } else { include_str!("floats.wgsl") };
    let is_read_only: [_; BINDINGS] = std::array::from_fn(|at| at < INPUTS);
    let constants = &[
        ("QUADS", shape.quads() as f64),
        ("OUTPUTS", layout.outputs as f64),
        ("IS_SQUARED", f64::from(layout.loss == Loss::Squared)),
        ("ACROSS", shape.across() as f64),
    ];
    let source = [rows, include_str!("passes.wgsl")].concat();
    super::programs::compile(device, &source, &is_read_only, 0, constants, STAGES)
}
