//! The benchmark's floor for the wait log: the csv crate reading a file, and nothing else.

fn main() -> anyhow::Result<()> {
    let mut reader = csv::Reader::from_path(std::env::args_os().nth(1).unwrap_or_default())?;
    let mut record = csv::ByteRecord::new();
    let mut rows: u64 = 0;
    while reader.read_byte_record(&mut record)? {
        rows += 1;
    }
    println!("{rows}");
    Ok(())
}
