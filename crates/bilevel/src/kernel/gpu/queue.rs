//! The programs that work on a solver's state, and their calls on the way to the card.

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use wgpu::{BindGroup, Buffer, CommandEncoder, ComputePass, ComputePipeline, SubmissionIndex};

use super::card::Card;
use crate::kernel::DeviceError;

/// The shader's.
const THREADS: usize = 256;
const WRITTEN: usize = 3;
const BINDINGS: usize = 8;
/// A round uses the same few sets of buffers again and again.
const MOST_BOUND: usize = 512;

/// Each is an entry point of that name.
const PROGRAMS: [&str; 10] = [
    "combine",
    "accumulate",
    "descend",
    "project",
    "blend",
    "inspect",
    "copy",
    "load",
    "complete",
    "add_up",
];

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Arguments {
    pub(super) width: u32,
    pub(super) count: u32,
    pub(super) zeros: [u32; 2],
    pub(super) model: [u32; 4],
    pub(super) factors: [[f32; 4]; 2],
}

pub(super) struct Call<'a> {
    pub(super) program: &'static str,
    pub(super) arguments: Arguments,
    /// The threads for one agent, the agents, and any columns.
    pub(super) grid: [usize; 3],
    pub(super) written: [Option<&'a Buffer>; WRITTEN],
    pub(super) read: [Option<&'a Buffer>; BINDINGS - WRITTEN],
}

pub(super) struct Queue {
    card: Arc<Card>,
    layout: wgpu::BindGroupLayout,
    programs: HashMap<&'static str, ComputePipeline>,
    /// What stands in for the buffers that a call does not use.
    spares: [Buffer; BINDINGS],
    bound: HashMap<[Buffer; BINDINGS], BindGroup>,
    /// The pass comes first, since it must end before its commands do.
    pass: Option<ComputePass<'static>>,
    commands: Option<CommandEncoder>,
    submitted: Option<SubmissionIndex>,
}

impl Queue {
    pub(super) fn new(card: Arc<Card>) -> Self {
        let source = concat!(include_str!("state.wgsl"), include_str!("directions.wgsl"));
        let is_read_only: [_; BINDINGS] = std::array::from_fn(|at| at >= WRITTEN);
        let (layout, programs) = super::programs::compile(
            &card.device,
            source,
            &is_read_only,
            size_of::<Arguments>(),
            &[],
            PROGRAMS,
        );
        Self {
            programs: PROGRAMS.into_iter().zip(programs).collect(),
            spares: std::array::from_fn(|_| card.filled(&[])),
            bound: HashMap::new(),
            pass: None,
            commands: None,
            submitted: None,
            layout,
            card,
        }
    }

    pub(super) fn record(&mut self, Call { program, arguments, grid, written, read }: Call<'_>) {
        let mut given = written.into_iter().chain(read);
        let buffers =
            self.spares.each_ref().map(|spare| given.next().flatten().unwrap_or(spare).clone());
        if self.bound.len() > MOST_BOUND {
            self.bound.clear();
        }
        let mut pass = self.pass.take().unwrap_or_else(|| {
            self.commands()
                .begin_compute_pass(&wgpu::ComputePassDescriptor::default())
                .forget_lifetime()
        });
        let bound = self
            .bound
            .entry(buffers)
            .or_insert_with_key(|all| self.card.bind_to(&self.layout, all));
        pass.set_pipeline(&self.programs[program]);
        pass.set_bind_group(0, &*bound, &[]);
        pass.set_immediates(0, bytemuck::bytes_of(&arguments));
        pass.dispatch_workgroups(grid[0].div_ceil(THREADS) as u32, grid[1] as u32, grid[2] as u32);
        self.pass = Some(pass);
    }

    /// For commands of another kind, which follow those so far.
    pub(super) fn commands(&mut self) -> &mut CommandEncoder {
        self.pass = None;
        self.commands
            .get_or_insert_with(|| self.card.device.create_command_encoder(&Default::default()))
    }

    /// Sends the calls so far. It waits for those before them, so that the processor stays only a round ahead.
    pub(super) fn submit(&mut self) -> Result<(), DeviceError> {
        self.pass = None;
        let Some(commands) = self.commands.take() else { return self.card.check() };
        match std::mem::replace(&mut self.submitted, self.card.queue.submit([commands.finish()])) {
            Some(earlier) => self.card.wait_for(Some(earlier)),
            None => self.card.check(),
        }
    }

    /// The first so many entries of a buffer, after all calls so far.
    pub(super) fn read<T: Pod>(
        &mut self,
        buffer: &Buffer,
        count: usize,
    ) -> Result<Vec<T>, DeviceError> {
        let bytes = count * size_of::<T>();
        let window = self.card.window(bytes)?;
        self.commands().copy_buffer_to_buffer(buffer, 0, &window, 0, bytes as u64);
        self.submit()?;
        self.card.read_back(&window)?;
        let view = window.get_mapped_range(..).map_err(|cause| self.card.failure(cause))?;
        self.card.forget(&window);
        Ok(view[..bytes].chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }
}
