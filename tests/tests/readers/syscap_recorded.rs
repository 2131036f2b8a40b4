//! Files from sysprof's own writer and recorder.

use std::path::Path;

use proftally_tests::{Run, fixture, optional_fixture, scratch, tool};

fn assert_sizes_equal(reference: &Path, capture: &Path) {
    let ours = tool("alloc-sizes").arg(capture).ok();
    assert_eq!(ours.stdout, Run::new(reference).arg("sizes").arg(capture).ok().stdout);
    assert_eq!(ours.stderr.matches("calloc").count(), 1, "{}", ours.stderr);
}

#[test]
fn sizes_equal_what_libsysprof_capture_finds() {
    let Some(reference) = optional_fixture("syscap/reference") else { return };
    let directory = scratch();
    let capture = directory.path().join("written.syscap");
    Run::new(&reference).arg("write").arg(&capture).arg("20480").ok();
    assert_sizes_equal(&reference, &capture);

    let by = |key| tool("alloc-sizes").args("--format csv --by").arg(key).arg(&capture).ok();
    assert_eq!(by("process").sums("process", "n_allocs"), [("demo".into(), 20480)].into());
    assert_eq!(by("thread").sums("tid", "n_allocs").into_values().collect::<Vec<_>>(), [5120; 4]);
    assert_eq!(by("site").sums("site", "n_allocs").values().sum::<u64>(), 20480);
}

#[test]
fn a_real_recording_gives_the_programs_sizes_peak_and_leaks() {
    let Some(reference) = optional_fixture("syscap/reference") else { return };
    let Some(record) = optional_fixture("syscap/record") else { return };
    let directory = scratch();
    let capture = directory.path().join("recorded.syscap");
    Run::new(record)
        .arg(&capture)
        .arg(fixture("syscap/allocate"))
        .dir(directory.path())
        .env("HOME", directory.path())
        .ok();
    assert_sizes_equal(&reference, &capture);

    let profile = directory.path().join("recorded.pb.gz");
    tool("pprof-write").arg("-o").arg(&profile).arg(&capture).ok();
    assert_eq!(
        tool("alloc-sizes").arg(profile).ok().stdout,
        tool("alloc-sizes").arg(&capture).ok().stdout
    );

    let rows = tool("alloc-sizes").args("--format csv --frees").arg(&capture).ok().rows();
    let values = |size| {
        let row = rows.iter().find(|row| row.number("alloc_size") == size).expect("the size");
        ["n_allocs", "peak_bytes", "leaked_bytes", "n_temporary"].map(|column| row.number(column))
    };
    assert_eq!(values(1111), [500, 0, 0, 500]);
    assert_eq!(values(3333), [7, 7 * 3333, 7 * 3333, 0]);
    assert_eq!(values(55555), [20, 20 * 55555, 0, 0]);
}

#[test]
fn samples_find_the_maps_and_names_that_follow_them() {
    let Some(reference) = optional_fixture("syscap/reference") else { return };
    let directory = scratch();
    let capture = directory.path().join("scene.syscap");
    Run::new(&reference).arg("scene").arg(&capture).ok();
    let total = Run::new(&reference).arg("samples").arg(&capture).ok().stdout;
    let profile = directory.path().join("scene.pb.gz");
    tool("pprof-write").arg("-o").arg(&profile).arg(&capture).ok();

    for input in [&capture, &profile] {
        let report = tool("hitprof").args("--format csv --by process,function").arg(input).ok();
        let [images, functions, processes] =
            ["image", "function", "process"].map(|key| report.sums(key, "hits"));
        assert_eq!([images["/gone/first"], images["/gone/second"]], [2 + 4, 1]);
        assert_eq!([functions["in_kernel"], functions["compiled"]], [8, 16]);
        assert_eq!(processes, [("first".into(), total.trim().parse().unwrap())].into());
    }
    assert_eq!(crate::collect::collect(&std::fs::read(capture).unwrap()).lost, [(0, 32)].into());
}

#[test]
fn a_containers_files_are_found_in_its_uppermost_layer_that_has_them() {
    let Some(reference) = optional_fixture("syscap/reference") else { return };
    let directory = scratch();
    let layers = ["top", "middle", "bottom"].map(|name| directory.path().join(name));
    for (layer, program) in layers[1..].iter().zip(["cpu/split-fp", "producers/blocks"]) {
        std::fs::create_dir_all(layer.join("bin")).unwrap();
        std::fs::copy(fixture(program), layer.join("bin/app")).unwrap();
    }
    let capture = directory.path().join("layers.syscap");
    layers.iter().fold(Run::new(reference).arg("layers").arg(&capture), Run::arg).ok();
    let report = tool("hitprof").args("--format csv").arg(capture).ok();
    let functions = report.sums("function", "hits");
    assert!(functions.contains_key("sixty") && !functions.contains_key("leak"), "{functions:?}");
    assert_eq!(report.sums("image", "hits"), [("/bin/app".into(), 256)].into());
}
