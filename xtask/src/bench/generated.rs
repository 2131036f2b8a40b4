//! Inputs that no program records, made from a fixed seed.

use std::io::{self, Write};

/// 10 million rows: 16 threads wait on 200 objects.
pub(super) fn wait_log(output: &mut dyn Write) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut waiting: [Option<usize>; 16] = [None; 16];
    let mut time: u64 = 0;
    writeln!(output, "time_us,thread,event,kind,object")?;
    for _ in 0..10_000_000 {
        time += random.u64(1..20);
        let thread = random.usize(..waiting.len());
        let (event, object) = match waiting[thread].take() {
            Some(object) => ("wake", object),
            None => ("wait", *waiting[thread].insert(random.usize(..200))),
        };
        let kind = ["mutex", "rwlock", "cond-var"][object % 3];
        writeln!(output, "{time},worker-{thread},{event},{kind},lock-{object}")?;
    }
    Ok(())
}

/// 200,000 distinct folded stacks, 10 to 30 deep, in a call graph of 5,000 functions.
pub(super) fn stacks(output: &mut dyn Write) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    for stack in 0..200_000 {
        let mut function: u32 = 0;
        write!(output, "main")?;
        for depth in 0..random.u32(9..30) {
            // The first nine calls spell the stack's number, which makes it distinct.
            let callee = if depth < 9 { (stack >> (2 * depth)) & 3 } else { random.u32(..2) };
            function = (function * 31 + callee + 1) % 5000;
            write!(output, ";module_{}::function_{function}", function % 40)?;
        }
        writeln!(output, " {}", random.u32(1..50))?;
    }
    Ok(())
}
