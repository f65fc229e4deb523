//! A solver's stacks on the card.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wgpu::Buffer;

use super::card::Card;
use super::queue::{Arguments, Call, Queue};
use crate::stack::card::{self, Dimensions, Held, Operation};

/// A number as the card holds it: the nearest `f32`, and what that leaves.
pub(super) type Pair = [f32; 2];

pub(super) struct Store {
    card: Arc<Card>,
    agents: usize,
    queue: Mutex<Queue>,
    faults: Buffer,
    /// The latest weights of mixing, here and on the card.
    mixing: Mutex<(Vec<u32>, Buffer)>,
}

struct OnCard {
    store: Arc<Store>,
    buffer: Buffer,
    shape: Dimensions,
}

/// That of rows which a store has been sent.
pub(super) fn buffer(held: &dyn Held) -> Option<&Buffer> {
    (held as &dyn Any).downcast_ref().map(|own: &OnCard| &own.buffer)
}

impl Store {
    pub(super) fn new(card: &Arc<Card>, agents: usize) -> Self {
        Self {
            queue: Queue::new(Arc::clone(card)).into(),
            faults: card.filled(bytemuck::cast_slice(&vec![0_u32; 1 + agents])),
            mixing: (Vec::new(), card.filled(&[])).into(),
            card: Arc::clone(card),
            agents,
        }
    }

    pub(super) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As the shader's `blend` reads them. They are sent again only if the graph has changed.
    fn table_of(&self, weights: &[&[(usize, f64)]]) -> Buffer {
        let mut table = vec![weights.len() as u32 + 1];
        weights.iter().for_each(|own| table.push(table[table.len() - 1] + 2 * own.len() as u32));
        let pairs = weights.iter().copied().flatten();
        table.extend(pairs.flat_map(|&(agent, weight)| [agent as u32, (weight as f32).to_bits()]));
        let mut latest = self.mixing.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.0 != table {
            self.card.forget(&latest.1);
            latest.1 = self.card.filled(bytemuck::cast_slice(&table));
            latest.0 = table;
        }
        latest.1.clone()
    }
}

impl card::Card for Store {
    fn send(self: Arc<Self>, rows: &[Vec<f64>]) -> Box<dyn Held> {
        let split = |&number: &f64| [number as f32, (number - f64::from(number as f32)) as f32];
        let pairs: Vec<Pair> = rows.iter().flatten().map(split).collect();
        let shape = Dimensions { agents: rows.len(), width: pairs.len() / rows.len().max(1) };
        Box::new(OnCard {
            buffer: self.card.filled(bytemuck::cast_slice(&pairs)),
            shape,
            store: self,
        })
    }

    fn apply(&self, operation: Operation<'_>, targets: &[&dyn Held], sources: &[&dyn Held]) {
        let Some(Dimensions { agents, width }) =
            sources.iter().chain(targets).next().map(|own| own.shape())
        else {
            return;
        };
        let (alone, mut table) = (|factor: f64| [[factor, 0.0, 0.0, 0.0], [0.0; 4]], None);
        // Where a row is summed, one workgroup does all of it.
        let (program, threads, count, factors) = match operation {
            Operation::Combine(factors) => ("combine", width, targets.len(), factors),
            Operation::Accumulate => ("accumulate", 1, 0, alone(0.0)),
            Operation::Descend { gamma } => ("descend", width, sources.len(), alone(gamma)),
            Operation::Project { radius } => ("project", 1, 0, alone(radius)),
            Operation::Mix { kept, weights } => {
                table = Some(self.table_of(weights));
                ("blend", width, 0, alone(1.0 - kept))
            }
            Operation::Inspect { number } => ("inspect", width, number, alone(0.0)),
            Operation::Copy => ("copy", width, 0, alone(0.0)),
        };
        let factors = factors.map(|own| own.map(|factor| factor as f32));
        let [target, source] = [targets, sources].map(|all| move |at: usize| buffer(*all.get(at)?));
        self.queue().record(Call {
            program,
            arguments: Arguments {
                width: width as u32,
                count: count as u32,
                factors,
                ..Arguments::default()
            },
            grid: [threads, agents, 1],
            written: [target(0), target(1), Some(&self.faults)],
            read: [source(0), source(1), source(2), source(3), table.as_ref()],
        });
    }

    fn settle(&self) -> Result<Option<[usize; 2]>, Box<dyn std::error::Error + Send + Sync>> {
        let mut queue = self.queue();
        let faults: Vec<u32> = queue.read(&self.faults, 1 + self.agents)?;
        queue.commands().clear_buffer(&self.faults, 0, None);
        let failed = faults[1..].iter().enumerate().filter(|&(_, &word)| word != 0);
        Ok(failed.map(|(agent, word)| [!word as usize, agent]).min())
    }
}

impl Held for OnCard {
    fn shape(&self) -> Dimensions {
        self.shape
    }

    fn card(&self) -> Arc<dyn card::Card> {
        self.store.clone()
    }

    fn fetch(&self) -> Vec<Vec<f64>> {
        let Dimensions { agents, width } = self.shape;
        let pairs = self.store.queue().read(&self.buffer, agents * width);
        let pairs: Vec<Pair> = pairs.unwrap_or_else(|cause| {
            self.store.card.note_failure(cause);
            vec![[f32::NAN; 2]; agents * width]
        });
        let joined = |&[high, low]: &Pair| f64::from(high) + f64::from(low);
        pairs.chunks(width.max(1)).map(|row| row.iter().map(joined).collect()).collect()
    }
}

// A panic leaves at worst some calls unmade, as it may leave rows on the processor half changed.
impl std::panic::UnwindSafe for OnCard {}
impl std::panic::RefUnwindSafe for OnCard {}

impl Drop for OnCard {
    fn drop(&mut self) {
        self.store.card.forget(&self.buffer);
    }
}
