//! The memory that this process may still take.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// What is left under the tightest limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    /// The limit, less what the process has.
    pub bytes: u64,
    /// What sets the limit, in words.
    pub limit: &'static str,
}

impl Room {
    /// What other programs use just now is left out, so the answer is the same from run to run.
    pub fn now() -> Self {
        let Use { resident, mapped, machine, group } = Use::now().unwrap_or_default();
        let [address_space, data] = resource_limits();
        let limits = [
            (machine, resident, "this machine's memory"),
            (group, resident, "its cgroup"),
            (address_space, mapped, "ulimit -v"),
            (data, resident, "ulimit -d"),
        ];
        let left = limits.into_iter().filter_map(|(most, used, limit)| {
            Some(Self { bytes: most?.saturating_sub(used), limit })
        });
        left.min().unwrap_or(Self { bytes: isize::MAX as u64, limit: "the address space" })
    }
}

/// What the process has, and what there is, with swap.
#[derive(Default)]
struct Use {
    resident: u64,
    mapped: u64,
    machine: Option<u64>,
    group: Option<u64>,
}

impl Use {
    fn now() -> Option<Self> {
        let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
        system.refresh_memory();
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        let (process, machine) = (system.process(id)?, system.total_memory());
        let with_swap = |bytes: u64| bytes.saturating_add(system.total_swap());
        let group = process.cgroup_limits().map(|limits| limits.total_memory);
        Some(Self {
            resident: process.memory(),
            mapped: process.virtual_memory(),
            machine: (machine > 0).then(|| with_swap(machine)),
            group: group.filter(|&limit| limit < machine).map(with_swap),
        })
    }
}

#[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd"))]
#[expect(unsafe_code, reason = "std has no getrlimit")]
#[allow(clippy::unnecessary_cast, reason = "the type differs between systems")]
pub(crate) fn resource_limits() -> [Option<u64>; 2] {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only fills in the struct.
        let is_read = unsafe { libc::getrlimit(resource, &raw mut limit) } == 0;
        (is_read && limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as u64)
    })
}

#[cfg(not(any(target_os = "linux", target_os = "macos", target_os = "freebsd")))]
pub(crate) fn resource_limits() -> [Option<u64>; 2] {
    [None; 2]
}
