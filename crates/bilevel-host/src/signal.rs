//! What the process was told of signals by whoever started it.

/// Whether it ignores this signal, as it does SIGHUP under `nohup`.
#[cfg(unix)]
#[expect(unsafe_code, reason = "only sigaction can tell")]
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
