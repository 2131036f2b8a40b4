//! profile.proto. Every table is sorted, so merging in any order gives the same bytes.

mod sample_types;
mod samples;
mod tables;
mod times;
mod version;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use proftally_capture::pprof_schema::{self as schema, field, key};
use prost::encoding::{message, uint64};
use sample_types::SampleTypes;
use tables::Tables;
use times::Times;

use super::canonical::Layout;
use super::stand_in;
use crate::Profile;
use crate::stacks::Stack;

/// Higher levels take twice the time to save a few percent.
const LEVEL: Compression = Compression::new(3);

/// Writes every series as a gzipped profile.proto that needs no other file.
pub fn pprof(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut all = (0..profile.series.len()).map(|series| profile.select(series));
    if all.any(|series| i64::try_from(series.count().max(series.weight())).is_err()) {
        let cause = "the values add up to more than a profile.proto holds";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    let types = SampleTypes::new(profile);
    let rows = samples::rows(profile, &types);
    let layout = Layout::new(profile, rows.iter().map(|&(_, row)| row));
    let times = Times::new(profile);
    let (contexts, samples) = samples::sort(profile, &types, &rows, &layout, &times);

    let mut tables = Tables::new();
    let default_type = tables.describe(profile, &types, &times);
    tables.mappings(&layout);
    tables.locations(&layout);
    let labels: Vec<_> = contexts.iter().map(|context| tables.labels(context)).collect();
    let amounts = [key::SIZE, "bytes", key::WAIT, "nanoseconds"].map(|it| tables.string(it));
    let time_keys = [key::TIME_START, key::TIME_END];
    let time_keys = profile.grid.row_width.map(|_| time_keys.map(|it| tables.string(it)));
    let mut stand_ins = vec![None; contexts.len()];
    for sample in samples.iter().filter(|sample| sample.stack == Stack::EMPTY) {
        let labels = contexts[sample.context()].iter().map(|(key, value)| (*key, value));
        stand_ins[sample.context()].get_or_insert_with(|| tables.stand_in(&stand_in(labels)));
    }

    // The samples follow all that they refer to, so a file that is cut still has whole ones.
    let mut gzip = GzEncoder::new(out, LEVEL);
    let mut bytes = tables.finish();
    let mut message = schema::Sample::default();
    for sample in &samples {
        message.label.clone_from(&labels[sample.context()]);
        sample.fill(&mut message, &types, &layout, amounts);
        if let (Some(keys), Some(bounds)) = (time_keys, sample.time_step()) {
            let [.., nanoseconds] = amounts;
            for (key, time) in keys.into_iter().zip(bounds) {
                message.label.push(samples::number_label(key, nanoseconds, time));
            }
        }
        if sample.stack == Stack::EMPTY {
            message.location_id.extend(stand_ins[sample.context()]);
        }
        message::encode(field::SAMPLE, &message, &mut bytes);
        if bytes.len() > 1 << 16 {
            gzip.write_all(&bytes)?;
            bytes.clear();
        }
    }
    uint64::encode(field::DEFAULT_SAMPLE_TYPE, &default_type, &mut bytes);
    gzip.write_all(&bytes)?;
    gzip.finish().map(drop)
}
