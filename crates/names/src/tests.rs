use std::collections::HashSet;

use super::*;

const VECTOR: &str =
    "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(int const&)";

/// A name, its brief form and its own.
const NAMES: [(&str, &str, &str); 25] = [
    (VECTOR, "vector::push_back", "push_back"),
    ("void std::sort<int*>(int*, int*)", "std::sort", "sort"),
    ("std::vector<int> app::make<int>(int)", "app::make", "make"),
    ("Log::operator<<(char const*, int)", "Log::operator<<", "operator<<"),
    ("std::operator==<char>", "std::operator==", "operator=="),
    ("a::Map<b::Less<&c::operator< > >::find(int) const", "Map::find", "find"),
    ("app::Hash::operator()(app::Key const&) const", "app::Hash::operator()", "Hash::operator()"),
    ("operator new[](unsigned long)", "operator new[]", "operator new[]"),
    ("(anonymous namespace)::load[abi:cxx11](int)", "load", "load"),
    ("run(int)::{lambda(int)#1}::operator()(int) const", "run::{lambda#1}", "run::{lambda#1}"),
    ("main::{unnamed type#1}::operator()<int>", "main::{lambda#1}", "main::{lambda#1}"),
    ("app::sum::{{closure}}", "app::sum::{closure}", "sum::{closure}"),
    ("app::sum::<u64>::{closure#0}", "app::sum::{closure#0}", "sum::{closure#0}"),
    ("<app::Tree<alloc::string::String> as app::Walk>::next", "Tree::next", "next"),
    ("<&T as core::fmt::Display>::fmt", "Display::fmt", "fmt"),
    ("core::ops::<impl core::ops::Add for u64>::add", "u64::add", "add"),
    ("core::ptr::drop_in_place<fn(u8) -> u64>", "ptr::drop_in_place", "drop_in_place"),
    ("example.com/a/store.(*Cache[...]).Get.func1", "Cache.Get.func1", "Get.func1"),
    ("int java.lang.String.hashCode()", "String.hashCode", "hashCode"),
    ("fib /srv/app/fib.js:1:13", "fib fib.js:1:13", "fib fib.js:1:13"),
    ("libz.so.1+0x4a10", "libz.so.1+0x4a10", "libz.so.1+0x4a10"),
    ("app::helper(int) [a.cc]", "app::helper [a.cc]", "helper [a.cc]"),
    ("work.part.0", "work.part.0", "work.part.0"),
    ("[kernel.kallsyms]", "[kernel.kallsyms]", "[kernel.kallsyms]"),
    ("", "", ""),
];

#[test]
fn a_function_keeps_its_own_name_in_each_language() {
    for (name, brief, own) in NAMES {
        assert_eq!((&*brief_names(&[name])[0], &*own_name(name)), (brief, own), "{name}");
    }
}

#[test]
fn long_names_lose_their_least_telling_parts_first() {
    for (columns, expected) in [
        (100, VECTOR),
        (70, "std::vector<std::pair<…>, std::allocator<…> >::push_back(int const&)"),
        (30, "std::vector<…>::push_back(…)"),
        (24, "std::vector::push_back"),
        (18, "…vector::push_back"),
        (9, "push_back"),
        (7, "push_b…"),
    ] {
        assert_eq!(shorten(VECTOR, columns), expected);
    }
    let helper = "rayon::iter::plumbing::bridge_producer_consumer::helper";
    assert_eq!(shorten(helper, 24), "bridge_producer…::helper");
    assert_eq!(shorten("a::join_context::{{closure}} [0x28]", 26), "join_co…::{closure} [0x28]");
    let method = "<app::Tree<alloc::string::String> as app::Walk>::next";
    assert_eq!(shorten(method, 40), "<app::Tree<…> as app::Walk>::next");
    assert_eq!(shorten("libvery-long-name.so.1+0x4a10", 20), "libvery-long…+0x4a10");
}

#[test]
fn names_that_would_look_alike_say_how_they_differ() {
    let names = ["a::Vec<alloc::string::String>::push", "a::Vec<u64>::push", "a::Vec<u64>::push"];
    assert_eq!(brief_names(&names), ["Vec::push ‹String›", "Vec::push ‹u64›", "Vec::push ‹u64›"]);
    assert_eq!(brief_names(&["f(int, char)", "f(char, int)"]), ["f #2", "f #1"]);
}

#[test]
fn labels_fit_and_differ_at_every_width() {
    let mut names: Vec<String> = NAMES.iter().map(|(name, ..)| (*name).to_owned()).collect();
    for (name, ..) in NAMES {
        names.extend(["u8", "long", "漢字"].map(|it| format!("outer::Wrap<{it}>::{name}")));
        names.extend((0..name.len()).step_by(7).map(|end| format!("{}<)]", &name[end..])));
    }
    names.sort();
    names.dedup();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    for columns in [0, 12, 18, 25, 40, 80] {
        let labels = fit_names(&names, columns);
        assert_eq!(labels.iter().collect::<HashSet<_>>().len(), names.len());
        assert!(labels.iter().all(|label| label.width() <= columns.max(12)), "{labels:?}");
    }
    assert_eq!(brief_names(&names).iter().collect::<HashSet<_>>().len(), names.len());
}
