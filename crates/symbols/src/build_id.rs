//! Build ids, as captures record them.

/// Old perf files pad a shorter build id with zeros, and all of them cut a longer one to 20 bytes.
pub(crate) fn same_build(recorded: &[u8], actual: &[u8]) -> bool {
    const PERF_LENGTH: usize = 20;
    let is_padded = |rest: &[u8]| rest.iter().all(|&byte| byte == 0);
    !actual.is_empty()
        && (recorded.strip_prefix(actual).is_some_and(is_padded)
            || recorded.len() == PERF_LENGTH && actual.starts_with(recorded))
}

pub(crate) fn hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}
