//! Address spaces over time.

use std::collections::HashMap;

use proftally_symbols::{CodeAddress, Place};
use proptest::prelude::*;

use crate::system::{Space, System};
use crate::{PID, PROCESS, UNKNOWN, function_at, seeded, system};

const PAGE: u64 = 0x1000;

fn place(system: &mut System, pid: i32, address: u64) -> Place {
    system.locate(Space::Process(pid), CodeAddress::Instruction(address))
}

#[derive(Clone, Debug)]
enum Step {
    Map { pid: i32, first: u64, pages: u64, file: u8, offset: u64 },
    Fork { parent: i32, child: i32 },
    Exec(i32),
    Name { pid: Option<i32>, page: u64 },
    Locate { pid: i32, page: u64 },
}

fn step() -> impl Strategy<Value = Step> {
    let (pid, page) = (|| 0..3, || 0..8u64);
    prop_oneof![
        8 => (pid(), page(), 0..4u64, b'a'..b'c', page())
            .prop_map(|(pid, first, pages, file, offset)| Step::Map { pid, first, pages, file, offset }),
        2 => (pid(), pid()).prop_map(|(parent, child)| Step::Fork { parent, child }),
        1 => pid().prop_map(Step::Exec),
        1 => (prop::option::of(pid()), page()).prop_map(|(pid, page)| Step::Name { pid, page }),
        20 => (pid(), page()).prop_map(|(pid, page)| Step::Locate { pid, page }),
    ]
}

proptest! {
    #![proptest_config(seeded(500))]

    /// The model keeps each page by itself. A cache keyed by the layout must never go stale.
    #[test]
    fn maps_cover_older_ones_and_layouts_tell_when(steps in prop::collection::vec(step(), 0..80)) {
        let mut system = system();
        let mut model = vec![HashMap::new(); 3];
        let mut cache = HashMap::new();
        for step in steps {
            match step {
                Step::Map { pid, first, pages, file, offset } => {
                    let range = first * PAGE..(first + pages) * PAGE;
                    system.map(Space::Process(pid), range, offset * PAGE, &[file], &[], 0);
                    let added = (0..pages).map(|n| (first + n, (vec![file], (offset + n) * PAGE)));
                    model[pid as usize].extend(added);
                }
                Step::Fork { parent, child } => {
                    system.fork(parent, child);
                    model[child as usize] = model[parent as usize].clone();
                }
                Step::Exec(pid) => {
                    system.exec(pid);
                    model[pid as usize].clear();
                }
                Step::Name { pid, page } => system.machine.add_name(pid, page * PAGE..page * PAGE + 1, b"f"),
                Step::Locate { pid, page } => {
                    let key = (system.layout(pid), page);
                    let cached = *cache.entry(key).or_insert_with(|| place(&mut system, pid, page * PAGE));
                    let found = cached.image().map(|id| (system.machine.image_path(id).to_vec(), cached.offset()));
                    prop_assert_eq!(found.as_ref(), model[pid as usize].get(&page));
                    prop_assert_eq!(cached, place(&mut system, pid, page * PAGE));
                }
            }
        }
    }
}

#[test]
fn a_fork_and_a_repeated_map_keep_the_layout() {
    let mut system = system();
    system.map(PROCESS, PAGE..4 * PAGE, 0, b"a", &[], 0);
    let layout = system.layout(PID);
    system.fork(PID, 8);
    system.map(PROCESS, 2 * PAGE..3 * PAGE, PAGE, b"a", &[], 0);
    assert_eq!([system.layout(PID), system.layout(8)], [layout; 2]);
}

#[test]
fn a_return_address_belongs_to_the_call_but_given_names_are_exact() {
    let mut system = system();
    system.map(PROCESS, PAGE..2 * PAGE, 0, b"a", &[], 0);
    assert_eq!(system.locate(PROCESS, CodeAddress::Return(2 * PAGE)).offset(), PAGE - 1);
    system.machine.add_name(None, 100..101, b"first");
    system.machine.add_name(Some(PID), 101..102, b"second");
    let named = crate::name(
        &mut system,
        PROCESS,
        CodeAddress::Return(101),
        proftally_symbols::Detail::Lines,
    );
    assert_eq!(crate::function(&named), "second");
    assert_eq!(function_at(&mut system, Space::Process(8), 100), "first");
    assert_eq!(function_at(&mut system, Space::Process(8), 101), UNKNOWN);
}
