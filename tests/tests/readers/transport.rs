//! The ways that a capture's bytes arrive: pipes, FIFOs, compression, and files that shrink.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;

use flate2::write::GzEncoder;
use proftally_capture::{Measure, Sink, read_file, read_stream};
use proftally_tests::{Run, scratch, tool, tool_path};

use crate::collect::{all_needs, collect};
use crate::perf_writer::{Attr, FINISHED_ROUND, Recording};
use crate::syscap_layouts::Syscap;

const SAMPLES: u64 = 20_000;

fn recording() -> Recording {
    let mut recording = Recording::new(false, &[Attr::default()]);
    for time in 1..=SAMPLES {
        recording.sample(time, time);
        if time % 100 == 0 {
            recording.record(FINISHED_ROUND, 0, []);
        }
    }
    recording
}

/// perf.data in both modes, and .syscap.
fn captures() -> [Vec<u8>; 3] {
    let mut syscap = Syscap::new(false);
    for time in 1..=SAMPLES {
        syscap.sample(time, 7, 7, &[0x1234]);
    }
    let recording = recording();
    [recording.file(), recording.pipe(), syscap.file]
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn total(hitprof: Run, status: i32) -> u64 {
    hitprof.exits(status).sums("event", "hits").values().sum()
}

fn hitprof(capture: impl AsRef<Path>) -> Run {
    tool("hitprof").args("--format csv").arg(capture.as_ref())
}

#[test]
fn every_transport_gives_the_same_samples() {
    let directory = scratch();
    let (path, fifo) = (directory.path().join("capture"), directory.path().join("fifo"));
    Run::new("mkfifo").arg(&fifo).ok();
    for plain in captures() {
        let (first, second) = plain.split_at(1000);
        let in_two_parts =
            [[gzip(first), gzip(second)].concat(), [zstd(first), zstd(second)].concat()];
        for bytes in in_two_parts.into_iter().chain([plain]) {
            fs::write(&path, &bytes).unwrap();
            assert_eq!(total(hitprof(&path), 0), SAMPLES);
            assert_eq!(total(hitprof("-").stdin(File::open(&path).unwrap()), 0), SAMPLES);

            let piped = Run::new("sh").arg("-c").arg(r#"cat "$0" | "$1" --format csv -"#);
            assert_eq!(total(piped.arg(&path).arg(tool_path("hitprof")), 0), SAMPLES);

            let target = fifo.clone();
            let writer = thread::spawn(move || fs::write(target, bytes));
            assert_eq!(total(hitprof(&fifo), 0), SAMPLES);
            writer.join().unwrap().unwrap();
        }
    }
}

#[test]
fn standard_input_can_be_a_socket_or_the_rest_of_a_file() {
    let [capture, ..] = captures();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[b"title\n", &capture[..]].concat()).unwrap();
    file.seek(SeekFrom::Start(6)).unwrap();
    assert_eq!(total(hitprof("-").stdin(file), 0), SAMPLES);

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let writer = thread::spawn(move || ours.write_all(&capture));
    assert_eq!(total(hitprof("-").stdin(OwnedFd::from(theirs)), 0), SAMPLES);
    writer.join().unwrap().unwrap();
}

#[test]
fn a_cut_compressed_stream_is_damage() {
    let directory = scratch();
    let path = directory.path().join("capture");
    for plain in captures() {
        for packed in [gzip(&plain), zstd(&plain)] {
            fs::write(&path, &packed[..packed.len() / 2]).unwrap();
            assert!((SAMPLES / 4..SAMPLES).contains(&total(hitprof(&path), 3)));
        }
        // Only the checksum is missing, so the content alone looks whole.
        let packed = gzip(&plain);
        let read = collect(&packed[..packed.len() - 6]);
        assert_eq!(read.hits.len() as u64, SAMPLES);
        assert!(read.outcome.damage.unwrap().cause.contains("compressed stream"));
    }
}

#[test]
fn what_is_no_capture_is_an_error_that_names_the_file() {
    let directory = scratch();
    let path = directory.path().join("mine");
    let wrong_header = [&b"PERFILE2"[..], &[0xff; 200]].concat();
    let cases = [
        (Vec::new(), "empty"),
        (gzip(b""), "empty"),
        (b"#!/bin/sh\n".to_vec(), "program"),
        (vec![0xfe; 500], "any known format"),
        (wrong_header, "header"),
    ];
    for (bytes, cause) in cases {
        fs::write(&path, bytes).unwrap();
        let message = hitprof(&path).exits(1).stderr;
        assert!(message.contains("mine") && message.contains(cause), "{message}");
    }
}

/// Does something at each measure.
struct OnMeasure<F>(F);

impl<F: FnMut()> Sink for OnMeasure<F> {
    fn measure(&mut self, _: &Measure<'_>) {
        self.0();
    }
}

#[test]
fn a_file_that_shrinks_is_an_error() {
    let directory = scratch();
    let path = directory.path().join("capture");
    for bytes in captures() {
        fs::write(&path, bytes).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        let result = read_file(&path, &all_needs(), &mut OnMeasure(|| file.set_len(0).unwrap()));
        assert_eq!(result.unwrap_err().to_string(), "the file shrank while it was being read");
    }
}

/// A live stream that notes how many measures had been delivered when it ran dry.
struct Live<'a> {
    written: &'a [u8],
    delivered: &'a Cell<u64>,
    delivered_when_dry: u64,
}

impl Read for Live<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.delivered_when_dry = self.delivered.get();
        Read::take(&mut self.written, 7).read(into)
    }
}

#[test]
fn a_pipe_is_delivered_one_round_behind() {
    let (pipe, delivered) = (recording().pipe(), Cell::new(0));
    let mut live = Live { written: &pipe, delivered: &delivered, delivered_when_dry: 0 };
    let mut sink = OnMeasure(|| delivered.update(|count| count + 1));
    read_stream(&mut live, &all_needs(), &mut sink).unwrap();
    assert_eq!(live.delivered_when_dry, SAMPLES - 100);
}
