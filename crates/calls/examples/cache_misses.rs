//! Finds out who misses a cache. It prints a report, and saves a profile if given a path.
//!
//! `cargo run -p proftally-calls --example cache_misses -- misses.pb.gz`

use std::collections::HashSet;
use std::fs::File;
use std::{env, io, thread};

use proftally_calls::{Snapshot, count};

#[derive(Default)]
struct Cache(HashSet<(&'static str, u32)>);

impl Cache {
    fn get(&mut self, table: &'static str, key: u32) {
        if self.0.insert((table, key)) {
            count!("cache-miss", table);
        }
    }
}

fn list_orders(cache: &mut Cache) {
    for order in 0..100 {
        cache.get("orders", order);
        cache.get("users", order % 10);
    }
}

fn main() -> io::Result<()> {
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| list_orders(&mut Cache::default()));
        }
    });

    let snapshot = Snapshot::take()?;
    for warning in snapshot.warnings() {
        eprintln!("warning: {warning}");
    }
    snapshot.write_text(io::stdout())?;
    if let Some(path) = env::args_os().nth(1) {
        snapshot.write_pprof(File::create(path)?)?;
    }
    Ok(())
}
