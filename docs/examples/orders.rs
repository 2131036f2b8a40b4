//! Adds up made-up orders by customer. Build with `--cfg fixed` for the cure.

use std::collections::BTreeMap;
use std::fmt::Write;

fn orders() -> String {
    let mut text = String::new();
    for order in 0..100_000 {
        writeln!(text, "{order},customer-{:03},{}", order % 250, order % 90).unwrap();
    }
    text
}

#[cfg(not(fixed))]
fn parse(line: &str) -> (String, u64) {
    let fields: Vec<String> = line.split(',').map(|field| field.to_owned()).collect();
    (fields[1].clone(), fields[2].parse().unwrap())
}

#[cfg(fixed)]
fn parse(line: &str) -> (&str, u64) {
    let mut fields = line.split(',').skip(1);
    (fields.next().unwrap(), fields.next().unwrap().parse().unwrap())
}

fn main() {
    let text = orders();
    let mut totals = BTreeMap::new();
    for (customer, amount) in text.lines().map(parse) {
        *totals.entry(customer).or_insert(0) += amount;
    }
    println!("{} customers", totals.len());
}
